# shellcheck shell=sh disable=SC2012 # the names are its own
here="\"cwd\":\"$(pwd -P | sed 's/[\\"]/\\&/g')\""
ls -t "${CODEX_HOME:-$HOME/.codex}"/sessions/*/*/*/rollout-*.jsonl | while IFS= read -r file; do
  if head -n 1 "$file" | grep -F "$here" | grep -qv '"source":{"subagent"'; then
    basename "$file" .jsonl | cut -c 29-
    break
  fi
done
