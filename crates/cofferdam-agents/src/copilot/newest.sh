# shellcheck shell=sh disable=SC2012 # the names are ids
here="\"cwd\":\"$(pwd -P | sed 's/[\\"]/\\&/g')\""
ls -t "${COPILOT_HOME:-$HOME/.copilot}"/session-state/*/events.jsonl | while IFS= read -r file; do
  if head -n 1 "$file" | grep -qF "$here"; then
    basename "${file%/*}"
    break
  fi
done
