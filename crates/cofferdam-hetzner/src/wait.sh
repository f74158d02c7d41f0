# shellcheck shell=sh
folder=/var/lib/cofferdam shown=0

show_new_lines() {
  [ -e "$folder/set-up.log" ] || return 0
  lines=$(wc -l <"$folder/set-up.log")
  [ "$lines" -le "$shown" ] || sed -n "$((shown + 1)),${lines}p" "$folder/set-up.log"
  shown=$lines
}

echo "waiting for cloud-init"
until [ -e /run/cloud-init/result.json ]; do
  show_new_lines
  sleep 0.2
done
show_new_lines
if ! read -r status <"$folder/status"; then
  cloud-init status --long
  exit 1
fi
exit "$status"
