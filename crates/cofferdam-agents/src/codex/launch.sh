# shellcheck shell=sh
# Runs the command after $3. Each of $1, $2 and $3 may be empty.
# $1: the profile to write, which selects Cofferdam's model provider.
# $2: the mode of Codex's own sandbox, which must be able to start.
# $3: the conversation that is continued.
profile=$1 sandbox_mode=$2 conversation_id=$3 codex_home=${CODEX_HOME:-$HOME/.codex}
shift 3
[ -z "$profile" ] || write_file "$codex_home/$profile.config.toml" 'model_provider = "cofferdam"'

# Without this probe every tool call would fail, and Codex would still exit with 0.
if [ -n "$sandbox_mode" ] && command -v codex >/dev/null &&
  ! probe_output=$(codex sandbox "--config=sandbox_mode=$sandbox_mode" -- true 2>&1 </dev/null); then
  printf '%s\n' "$probe_output" "Codex's own $sandbox_mode sandbox cannot start in this sandbox, so it could run no command." \
    "Remove permission_mode (--permission-mode): Cofferdam's sandbox already confines the agent." >&2
  exit 2
fi

# Codex prints the reset time of a usage limit in local time, without the zone.
[ -t 1 ] || date '+{"type":"cofferdam.time_zone","utc_offset":"%z"}'
[ -n "$COFFERDAM_INSTRUCTIONS" ] || exec "$@"

# Codex has one `developer_instructions` setting, so a flag would hide the value in a user's file.
case $* in
*--config=developer_instructions=*) ;;
*)
  if grep -qs '^[^#]*developer_instructions' "$codex_home"/*config.toml .codex/config.toml /etc/codex/*config.toml; then
    run_with_instructions_in_prompt "$@"
  fi
  # After `codex exec`.
  shift 2
  set -- codex exec "--config=developer_instructions=\"$COFFERDAM_INSTRUCTIONS_JSON\"" "$@"
  ;;
esac

# Codex reads that setting only when a conversation starts or is compacted.
if [ -n "$conversation_id" ]; then
  # shellcheck disable=SC2317 # give_conversation calls it
  give() { grep -lF -e "$COFFERDAM_INSTRUCTIONS_JSON" "$1"; }
  [ -n "$(give_conversation "$conversation_id")" ] || run_with_instructions_in_prompt "$@"
fi
exec "$@"
