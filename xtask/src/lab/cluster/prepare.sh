# shellcheck shell=sh
# Gives the lab the node's address $1 and the API server's $2, and makes the certificates and the
# image that holds a pod's namespaces.
ip address add "$1" dev lo
ip address add "$2" dev lo
new_key='-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
# shellcheck disable=SC2086
openssl req -x509 $new_key -subj /CN=lab -keyout ca.key -out ca.crt
# shellcheck disable=SC2086
openssl req -x509 $new_key -subj /CN=api -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
  -addext "subjectAltName=IP:$2,IP:127.0.0.1" -addext basicConstraints=CA:FALSE
tar -C /usr/bin -c catatonit | docker import -c 'ENTRYPOINT ["/catatonit", "-P"]' - cofferdam-test-pause
# The kubelet has a mount namespace of its own, and containerd must see the volumes that it mounts.
mkdir kubelet
mount --bind kubelet kubelet
mount --make-shared kubelet
