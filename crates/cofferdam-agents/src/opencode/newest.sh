# shellcheck shell=sh
here="\"directory\": \"$(pwd -P | sed 's/[\\"]/\\&/g')\""
opencode session list --format json | tr -d '\n' | tr '{' '\n' | grep -F "$here" |
  sed -n '1s/^ *"id": "\([^"]*\)".*/\1/p'
