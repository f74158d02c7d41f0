# shellcheck shell=sh disable=SC2154 # see locate.sh
for file in "$folder"/*_"$1".jsonl; do give "$file"; done
