# shellcheck shell=sh
# A fork's file holds only what came after the fork, so its ancestors go with it.
id=$1 seen=''
while [ -n "$id" ]; do
  case $seen in *" $id "*) break ;; esac
  seen="$seen $id " parent=''
  for file in "${CODEX_HOME:-$HOME/.codex}"/sessions/*/*/*/rollout-*-"$id".jsonl; do
    [ -f "$file" ] || continue
    give "$file"
    parent=$(head -n 1 "$file" | sed -n 's/.*"history_base":{"thread_id":"\([0-9a-f-]*\)".*/\1/p')
  done
  id=$parent
done
