# shellcheck shell=sh disable=SC2034 # the launch script that follows uses cache_directory
cache_directory=${XDG_CACHE_HOME:-$HOME/.cache}/cofferdam

# Writes the text $2 to the file $1 atomically, because concurrent runs can share a home directory.
write_file() {
  mkdir -p "${1%/*}" && printf '%s\n' "$2" >"$1.$$" && mv -f "$1.$$" "$1" || exit
}

# Runs the command "$@" with the instructions after the prompt on its stdin, and exits with its status.
run_with_instructions_in_prompt() {
  { cat && printf '\n\n%s\n' "$COFFERDAM_INSTRUCTIONS"; } | "$@"
  exit
}
