# shellcheck shell=sh disable=SC2154 # see launch_helpers.sh
# Runs the command "$@" with one more file in `instructions`, a list that OpenCode concatenates
# across its configuration sources. Its JSON allows a trailing comma.
config=${OPENCODE_CONFIG_CONTENT:-'{}'}
case $config in *'"instructions"'*) run_with_instructions_in_prompt "$@" ;; esac
export COFFERDAM_INSTRUCTIONS_FILE="$cache_directory/instructions-$COFFERDAM_INSTRUCTIONS_DIGEST.md"
write_file "$COFFERDAM_INSTRUCTIONS_FILE" "$COFFERDAM_INSTRUCTIONS"
export OPENCODE_CONFIG_CONTENT='{"instructions":["{env:COFFERDAM_INSTRUCTIONS_FILE}"],'"${config#*\{}"
exec "$@"
