# shellcheck shell=sh
# Runs the server in the arguments after $1 until stdin closes, then deletes the folder $1.
folder=$1
shift
exec 3<&0
"$@" 3<&- >/dev/null &
server=$!
{
  while read -r _; do :; done
  kill "$server"
} <&3 2>/dev/null &
reader=$!
wait "$server"
kill "$reader" 2>/dev/null
rm -rf "$folder"
