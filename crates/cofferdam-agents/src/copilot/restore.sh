# shellcheck shell=sh
relocate "$2/events.jsonl"
put "$2/events.jsonl" "${COPILOT_HOME:-$HOME/.copilot}/session-state/$1/events.jsonl"
