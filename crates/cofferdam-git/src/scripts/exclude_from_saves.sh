# shellcheck shell=sh
# Adds the gitignore patterns in $1 to those of the ignored files that are not saved.
[ ! -f "$GIT_DIR/cofferdam/not-saved" ] || printf %s "$1" >>"$GIT_DIR/cofferdam/not-saved"
