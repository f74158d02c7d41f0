#!/bin/sh
# shellcheck disable=SC2317 # the prompt calls these
# Stands in for Claude Code where a test needs an exact stream: the prompt is a script that uses these.
set -e
say() { printf '{"type":"assistant","message":{"content":[{"type":"text","text":"%s"}]}}\n' "$1"; }
# Starts a tool, in a message that used $2 tokens.
call() {
  calls=$((${calls:-0} + 1))
  printf '{"type":"assistant","message":{"id":"%s","usage":{"input_tokens":%s},"content":[{"type":"tool_use","name":"Bash","input":{"command":"%s"}}]}}\n' "$calls" "${2:-0}" "$1"
}
answer() { printf '{"type":"user","message":{"content":[{"type":"tool_result","content":"%s"}]}}\n' "$1"; }
end_turn() { printf '{"type":"result","subtype":"success","total_cost_usd":%s}\n' "${1:-0}"; }
finish() { say '<promise>COMPLETE</promise>' && end_turn "$@"; }
# Sets the script for Cofferdam's next message in this conversation, which it finds in $prompt.
on_follow_up() { printf %s "$1" >.git/follow-up; }
fail() { printf '{"type":"result","subtype":"success","is_error":true,"api_error_status":%s,"result":"%s"}\n' "$1" "$2"; }
resets_in() { printf '{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":%s}}\n' $(($(date +%s) + $1)); }
commit() { echo "$1" >"$1" && git add "$1" && git commit -qm "Write $1"; }
# Adds the line $1 to the conversation that the arguments name, and says all of its lines.
converse() {
  folder=~/.claude/projects/$(pwd -P | sed 's/[^a-zA-Z0-9]/-/g')
  id=${resumed:-id-$(od -An -N6 -tx1 /dev/urandom | tr -d ' ')}
  mkdir -p "$folder"
  [ -z "$forks" ] || { id=$id-fork && cp "$folder/$resumed.jsonl" "$folder/$id.jsonl"; }
  echo "$1" >>"$folder/$id.jsonl"
  printf '{"type":"system","subtype":"init","session_id":"%s"}\n' "$id"
  say "$(paste -s -d ' ' "$folder/$id.jsonl")"
}
[ "$1" != --resume ] || resumed=$2
[ "$3" != --fork-session ] || forks=yes
prompt=$(cat)
if [ -n "$resumed" ] && [ -e .git/follow-up ]; then
  script=$(cat .git/follow-up && rm .git/follow-up)
fi
eval "${script-$prompt}"
