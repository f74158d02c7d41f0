# shellcheck shell=sh
# A new home would ask, every time, about colours, logging in, the key, the folder and permissions.
state=${CLAUDE_CONFIG_DIR:-$HOME}/.claude.json
if ! grep -qs hasCompletedOnboarding "$state"; then
  json() { sed 's/[\\"]/\\&/g'; }
  printf '{"hasCompletedOnboarding":true,"bypassPermissionsModeAccepted":true,
"customApiKeyResponses":{"approved":["%s"]},"projects":{"%s":{"hasTrustDialogAccepted":true}}}\n' \
    "$(printf %s "$ANTHROPIC_API_KEY" | tail -c 20 | json)" "$(pwd -P | json)" >"$state.new"
  # What a hook or an unattended run has put there, such as MCP servers, stays.
  if [ -s "$state" ] && [ "$(head -n 1 "$state")" = '{' ]; then
    { sed '$s/}$/,/' "$state.new" && tail -n +2 "$state"; } >"$state.both" && mv "$state.both" "$state"
  elif [ ! -s "$state" ]; then
    mv "$state.new" "$state"
  fi
  rm -f "$state.new"
fi
exec "$@"
