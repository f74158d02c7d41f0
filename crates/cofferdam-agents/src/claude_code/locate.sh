# shellcheck shell=sh disable=SC2034 # the script that follows uses it
# Its name for a folder has one dash for each other character, so UTF-8's later bytes are dropped.
name=$(pwd -P | LC_ALL=C tr -d '\200-\277' | LC_ALL=C tr -c 'a-zA-Z0-9\n' - | cut -c 1-200)
project=${CLAUDE_CONFIG_DIR:-$HOME/.claude}/projects/$name
