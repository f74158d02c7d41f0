#!/bin/sh
# Stands in for Claude Code, so that only the orchestrator's time is measured: it runs its prompt
# as a shell script, and reports in Claude Code's stream format. The script has that stream as file 3,
# and gives up by exiting with 3.
session='"session_id":"11111111-1111-4111-8111-111111111111"'
echo "{\"type\":\"system\",\"subtype\":\"init\",$session}"
{ mkdir -p ~/.claude/projects/bench && echo "{$session}" >>~/.claude/projects/bench/11111111-1111-4111-8111-111111111111.jsonl; } 2>/dev/null
# On a terminal the prompt is the last argument.
[ ! -t 0 ] || { for prompt; do :; done && exec sh -c "$prompt"; }
reply='Done. <output>1</output>'
sh -s 3>&1 >&2
status=$?
case $status:$* in
# Only if the system prompt asks for it: the signal would end Sandcastle's iterations.
0:*'<promise>COMPLETE</promise>'*) reply="$reply\\n<promise>COMPLETE</promise>" ;;
0:*) ;;
3:*) reply='<promise>GIVE_UP</promise>' ;;
*) exit "$status" ;;
esac
printf '{"type":"assistant","message":{"content":[{"type":"text","text":"%s"}]},%s}\n' "$reply" "$session"
printf '{"type":"result","subtype":"success","is_error":false,"result":"%s",%s}\n' "$reply" "$session"
