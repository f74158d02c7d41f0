# shellcheck shell=sh disable=SC2034 # the script that follows uses it
folder=${PI_CODING_AGENT_DIR:-$HOME/.pi/agent}/sessions/-$(pwd -P | tr '/\\:' ---)--
folder=${PI_CODING_AGENT_SESSION_DIR:-$folder}
