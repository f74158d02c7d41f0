# shellcheck shell=sh disable=SC2154,SC2012 # see locate.sh; the names are its own
newest=$(ls -t "$folder"/*.jsonl | head -n 1)
basename "${newest##*_}" .jsonl
