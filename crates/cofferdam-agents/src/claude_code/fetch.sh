# shellcheck shell=sh
for file in "${CLAUDE_CONFIG_DIR:-$HOME/.claude}"/projects/*/"$1".jsonl; do
  # shellcheck disable=SC3013 # every sh has -nt
  [ -n "$newest" ] && [ "$newest" -nt "$file" ] || newest=$file
done
for file in "$newest" "${newest%.jsonl}"/subagents/agent-*; do give "$file"; done
