# shellcheck shell=sh disable=SC2154 # see locate.sh
for file in "$2"/*_"$1".jsonl; do
  relocate "$file"
  put "$file" "$folder/${file##*/}"
done
