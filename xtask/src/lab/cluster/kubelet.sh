# shellcheck shell=sh
# Only the kubelet may see what is mounted here: with anything over /proc, no rootless sandbox starts.
mount --make-private /
mount --make-private /proc
# The kubelet sets these for the whole machine unless they have its values, so it is shown copies.
for wanted in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  copy=$(mktemp -p .)
  echo "${wanted#*=}" >"$copy"
  mount --bind "$copy" "/proc/sys/${wanted%=*}"
done
# It keeps its plug-ins' sockets and its links to logs at fixed paths.
mount -t tmpfs tmpfs /var/lib
mount -t tmpfs tmpfs /var/log
exec kubelet --config kubelet.json --kubeconfig admin.conf --root-dir "$PWD/kubelet" \
  --cert-dir "$PWD/kubelet-certificates" --hostname-override lab --node-ip "$1"
