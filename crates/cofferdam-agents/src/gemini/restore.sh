# shellcheck shell=sh disable=SC2154 # see locate.sh
if [ -z "$project" ]; then
  project=$home/tmp/workspace-$(pwd -P | cksum | cut -d ' ' -f 1)
  mkdir -p "$project"
  printf %s "$(pwd -P)" >"$project/.project_root"
fi
for file in "$2"/session-*.jsonl; do put "$file" "$project/chats/${file##*/}"; done
