# shellcheck shell=sh
# Runs the command $2, and keeps a note in the folder $1 while it runs and once it has succeeded.
echo $$ >"$1/creator" || exit
sh -c "$2" >&2 && : >"$1/made"
status=$?
rm -f "$1/creator"
exit "$status"
