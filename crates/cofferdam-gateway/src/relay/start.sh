# shellcheck shell=sh disable=SC2059 # the archive is a format of escapes
# Unpacks the archive $1, and runs the program $2 from it on the port $3. That deletes its own file.
for folder in "${TMPDIR:-/tmp}" "$HOME" /dev/shm; do
  cd "$folder" && printf "$1" | tar -xf - && [ -x "$2" ] && exec "./$2" "$3"
done
echo "no folder there can hold a program that runs" >&2
exit 1
