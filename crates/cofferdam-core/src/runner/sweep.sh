# shellcheck shell=sh
# Sends signal $1 to each process whose mark is between $2 and $3. Succeeds if there was none.
signal=$1 low=$2 high=$3 found=0

signal_if_marked() {
  if [ "$2" -ge "$low" ] && [ "$2" -le "$high" ]; then
    kill -s "$signal" "$1"
  else
    return 1
  fi
} 2>/dev/null

if [ -r /proc/self/stat ]; then
  for process in /proc/[0-9]*; do
    # The shell reads a byte at a time, so other users' processes are passed over unread.
    pid=${process#/proc/}
    kill -0 "$pid" 2>/dev/null || continue
    # A program's name may hold line breaks and brackets; the fields follow the last bracket.
    fields=
    { while IFS= read -r line; do fields=$line; done <"$process/stat"; } 2>/dev/null || continue
    # `##` would do, but takes dash time that grows with the square of the length.
    while case $fields in *') '*) ;; *) false ;; esac do fields=${fields#*) }; done
    # shellcheck disable=SC2086
    set -- $fields
    limit=${23:-0}
    [ "${#limit}" -eq 18 ] || continue
    signal_if_marked "$pid" $((limit / 1024)) && [ "$1" != Z ] && found=1
  done
else
  # Without /proc the mark is a variable, which ps shows.
  while read -r pid rest; do
    mark=${rest##*COFFERDAM_MARK=}
    signal_if_marked "$pid" "${mark%% *}" && found=1
  done <<PROCESSES
$(ps axeww -o pid= -o command=)
PROCESSES
fi
exit "$found"
