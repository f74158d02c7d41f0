# shellcheck shell=sh disable=SC2154 # see locate.sh
put "$2/$1.jsonl" "$project/$1.jsonl"
for file in "$2"/agent-*; do
  [ ! -f "$file" ] || put "$file" "$project/$1/subagents/${file##*/}"
done
