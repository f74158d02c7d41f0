# shellcheck shell=sh
# What a run does on Kubernetes, with nothing but kubectl and git: $2 iterations of the prompt $3
# in the image $1. It has no gateway and no record, and does not test its NetworkPolicy.
set -e
pod=bare-$$
kubectl create --validate=false --filename - <<MANIFESTS
kind: Pod
apiVersion: v1
metadata: { name: $pod, labels: { bare: $pod } }
spec:
  automountServiceAccountToken: false
  securityContext: { runAsNonRoot: true, runAsUser: 1000, seccompProfile: { type: RuntimeDefault } }
  volumes: [{ name: work, emptyDir: {} }]
  containers:
    - name: sandbox
      image: $1
      imagePullPolicy: IfNotPresent
      env: [{ name: HOME, value: /work }]
      volumeMounts: [{ name: work, mountPath: /work }]
      securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
---
kind: NetworkPolicy
apiVersion: networking.k8s.io/v1
metadata: { name: $pod }
spec: { podSelector: { matchLabels: { bare: $pod } }, policyTypes: [Ingress, Egress] }
MANIFESTS
kubectl wait --for condition=Ready "pod/$pod"
git bundle create --quiet - main | kubectl exec --stdin "$pod" -- sh -c \
  'cd && cat >in && git clone --quiet --branch main --config user.name=B --config user.email=b@localhost in repository'
for _ in $(seq "$2"); do
  echo "$3" | kubectl exec --stdin "$pod" -- sh -c 'cd ~/repository && claude'
  kubectl exec "$pod" -- git -C /work/repository bundle create --quiet - origin/main..main >.git/out
  git fetch --quiet .git/out main
done
git merge --quiet --ff-only FETCH_HEAD
kubectl delete pod,networkpolicy "$pod"
