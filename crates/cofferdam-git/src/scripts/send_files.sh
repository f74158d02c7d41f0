# shellcheck shell=sh disable=SC2034 # archive.sh reads tar_flags
# Prints the files that the arguments after $2 name, without writing to the disk: a line for each
# that is missing or too large, an empty line, and then the others as tar. $1 is the size limit for
# one file and $2 for all, in bytes.
max_file_bytes=$1 remaining_bytes=$2 selected='' tar_flags=''
shift 2
for path; do
  if [ -L "$path" ]; then
    size=0
  elif [ ! -e "$path" ]; then
    printf 'missing %s\n' "$path" && continue
  elif [ -f "$path" ] && [ -r "$path" ]; then
    size=$(($(wc -c <"$path" || echo 0)))
  else
    continue
  fi
  if [ "$size" -gt "$max_file_bytes" ] || [ "$size" -gt "$remaining_bytes" ]; then
    printf 'large %s\n' "$path" && continue
  fi
  remaining_bytes=$((remaining_bytes - size))
  selected="$selected./$path
"
done
echo
# The host names the files that tar could not read.
printf %s "$selected" | archive || :
