#!/bin/sh
# Makes the namespace $1, which enforces `restricted`, and in which the developer has the documented Role.
exec kubectl --kubeconfig "${0%/*}/admin.conf" --namespace "$1" create --validate=false --filename - <<MANIFESTS
kind: Namespace
apiVersion: v1
metadata: { name: $1, labels: { pod-security.kubernetes.io/enforce: restricted } }
---
$(cat "${0%/*}/role.yaml")
---
kind: RoleBinding
apiVersion: rbac.authorization.k8s.io/v1
metadata: { name: developer }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: cofferdam }
subjects: [{ apiGroup: rbac.authorization.k8s.io, kind: User, name: developer }]
MANIFESTS
