# shellcheck shell=sh disable=SC2154 # see launch_helpers.sh
# Starts it on the conversation $1. It cannot fork, so if $2 is given, $1 is first made a copy of that.
id=$1 parent=$2 folder=${COPILOT_HOME:-$HOME/.copilot}/session-state
shift 2
if [ -n "$parent" ]; then
  mkdir -p "$folder/$id" && sed "s/$parent/$id/g" "$folder/$parent/events.jsonl" >"$folder/$id/events.jsonl" || exit
fi
if [ -n "$COFFERDAM_INSTRUCTIONS" ]; then
  directory=$cache_directory/instructions-$COFFERDAM_INSTRUCTIONS_DIGEST
  write_file "$directory/.github/instructions/cofferdam.instructions.md" "$COFFERDAM_INSTRUCTIONS"
  export COPILOT_CUSTOM_INSTRUCTIONS_DIRS="${COPILOT_CUSTOM_INSTRUCTIONS_DIRS:+$COPILOT_CUSTOM_INSTRUCTIONS_DIRS,}$directory"
fi
[ ! -t 1 ] || exec copilot "$@" --session-id "$id"
# Its stream has no counts of tokens, so they follow as one more line.
usage=$(mktemp) || exit
copilot "$@" --session-id "$id" --usage-output-file "$usage"
status=$?
[ ! -s "$usage" ] || printf '{"type":"cofferdam.usage","data":%s}\n' "$(tr -d '\n' <"$usage")"
rm -f "$usage"
exit $status
