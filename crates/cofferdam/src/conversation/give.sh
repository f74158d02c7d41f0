# shellcheck shell=sh
# Prints a file's name and its text, each ended by a NUL byte.
give() {
  [ -f "$1" ] || return 0
  printf '%s\000' "${1##*/}" && tr -d '\000' <"$1" && printf '\000' || exit
}
