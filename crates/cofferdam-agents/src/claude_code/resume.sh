# shellcheck shell=sh
# Runs the command after $1, which continues the conversation $1. Claude Code reuses the system prompt
# that it recorded, which preserves the prompt cache. That is disabled if the record lacks the instructions.
snapshot=$(grep -hs '"type":"prompt_snapshot"' "${CLAUDE_CONFIG_DIR:-$HOME/.claude}"/projects/*/"$1".jsonl | tail -n 1)
shift
case $snapshot in
'' | *"$COFFERDAM_INSTRUCTIONS_JSON"*) exec "$@" ;;
*) exec "$@" --system-prompt-snapshot=off ;;
esac
