# shellcheck shell=sh disable=SC2154,SC2012 # see locate.sh; the names are ids
basename "$(ls -t "$project"/*.jsonl | head -n 1)" .jsonl
