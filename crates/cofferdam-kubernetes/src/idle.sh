# shellcheck shell=sh
# Process 1 of a pod. It reaps orphans and waits on a stdin that never ends. It sits out SIGTERM,
# so that the work can be fetched during an eviction, and leaves at once on SIGUSR1.
trap 'exit 0' USR1
trap : TERM
exec 3<&0
while :; do
  read -r _ <&3 &
  wait "$!"
  [ "$?" -gt 128 ] || exit
done
