# shellcheck shell=sh
# Tries to connect to the API server's service, to each name server and to each HOST:PORT given,
# until stdin ends. Git is the one client that every sandbox has, and its trace tells how far it got.
host=$KUBERNETES_SERVICE_HOST
case $host in *:*) host="[$host]" ;; esac
[ -z "$host" ] || set -- "$@" "$host:$KUBERNETES_SERVICE_PORT"
while read -r word host _; do
  case "$word $host" in
    'nameserver 127.'* | 'nameserver ::1') ;;
    'nameserver '*:*) set -- "$@" "[$host]:53" ;;
    'nameserver '*) set -- "$@" "$host:53" ;;
  esac
done </etc/resolv.conf
command -v git >/dev/null || exit
echo "targets $#"
export GIT_TRACE=1 GIT_TRACE_PACKET=1 GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null LC_ALL=C
unset GIT_PROXY_COMMAND
attempts=
for target; do
  git -C / ls-remote "git://$target/" 2>&1 &
  attempts="$attempts $!"
done
read -r _
# shellcheck disable=SC2086
kill $attempts 2>/dev/null
