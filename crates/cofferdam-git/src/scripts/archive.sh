# shellcheck shell=sh
# Prints the files that stdin names as tar files, one after another: not every tar can read a list.
# Symlinks are followed, unless tar_flags is empty.
archive() {
  set --
  while IFS= read -r file; do
    set -- "$@" "$file"
    [ $# -lt 500 ] || { tar "-c${tar_flags-h}f" - "$@" && set --; } || return
  done
  [ $# = 0 ] || tar "-c${tar_flags-h}f" - "$@"
}
