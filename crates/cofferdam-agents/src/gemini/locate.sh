# shellcheck shell=sh disable=SC2034 # the script that follows uses these
home=${GEMINI_CLI_HOME:-$HOME}/.gemini
# Each workspace has a folder there, with its path in a marker.
marker=$(grep -lsxF "$(pwd -P)" "$home"/tmp/*/.project_root | head -n 1)
project=${marker%/*}

# Prints the path of the conversation $1. A file's name has only the start of the id.
file_of() {
  grep -lsF "\"sessionId\":\"$1\"" "$project"/chats/session-*-"${1%%-*}".jsonl | head -n 1
}
