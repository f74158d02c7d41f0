# shellcheck shell=sh disable=SC2154 # `deadline` is set before this
# At every boot. A server that is switched on after its deadline gets half an hour, for its work to be fetched.
left=$((deadline - $(date +%s)))
[ "$left" -gt 0 ] || left=1800
setsid sh -c "sleep $left; poweroff" </dev/null >/dev/null 2>&1 &
