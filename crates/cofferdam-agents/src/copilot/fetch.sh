# shellcheck shell=sh
give "${COPILOT_HOME:-$HOME/.copilot}/session-state/$1/events.jsonl"
