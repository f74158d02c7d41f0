# shellcheck shell=sh disable=SC2154,SC2012 # see locate.sh; the names are its own
newest=$(ls -t "$project"/chats/session-*.jsonl | head -n 1)
sed -n '1s/.*"sessionId":"\([^"]*\)".*/\1/p' "$newest"
