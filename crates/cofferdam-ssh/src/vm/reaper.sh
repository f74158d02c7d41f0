# shellcheck shell=sh disable=SC2154 # the file `rescue` defines marker, file, partial, max_blocks and remote
# Runs from a machine's folder. With $1 `watch`, waits until stdin closes or the time is $2, fetches
# the machine's work, and deletes it. With `rescue`, only fetches. $3 is the machine's deadline.
# A host may sleep, so those times are read from the clock, and every allowance is counted instead.
folder=${0%/*} mode=$1 last_call=$2 deadline=$3
trap '' HUP
umask 077

NO_ANSWER=255 NO_MACHINE=3
BOOT_SECONDS=180 TRANSFER_SECONDS=600 TRANSFERS=3
# At one a minute. The host may be offline for hours.
A_DAY_OF_TRIES=1440

now() { date +%s; }
is_late() { [ "$(now)" -ge "$deadline" ]; }
is_wanted() { [ -e "$folder/rescue" ]; }
is_kept() { [ -e "$folder/kept" ]; }

# Pauses after the failure number $1.
back_off() { sleep $(($1 < 7 ? 1 << ($1 - 1) : 60)); }

# Succeeds once the whole of the work is in its file.
fetch() (
  # shellcheck source=/dev/null
  . "$folder/rescue" || exit
  # The run's record is gone, so nobody wants it.
  [ -d "${file%/*}" ] || exit 0
  part=$file.$$ ended=$folder/ended.$$
  ulimit -f "$max_blocks"
  { remote <"$folder/fetch"; echo $? >"$ended"; } | {
    # Whatever a profile prints comes before the marker.
    while IFS= read -r line && [ "$line" != "$marker" ]; do :; done
    cat >"$part"
  } && [ "$(cat "$ended")" = 0 ] && mv "$part" "$file" && sync && exit
  status=1
  [ -s "$part" ] || [ "$(cat "$ended")" != $NO_ANSWER ] || status=$NO_ANSWER
  # What did arrive starts with the commits. It is kept in case no later try does better.
  [ ! -s "$part" ] || [ "$(wc -c <"$part")" -lt "$({ wc -c <"$partial"; } 2>/dev/null || echo 0)" ] || mv "$part" "$partial"
  rm -f "$part"
  exit "$status"
)

# One fetch, which sets `overtime` to the seconds that it took past the deadline.
attempt() {
  { fetch && rm -f "$folder/rescue"; } &
  fetching=$! overtime=0
  while kill -0 "$fetching" 2>/dev/null; do
    is_wanted || return 0
    if is_late && [ $((overtime += 1)) -gt $TRANSFER_SECONDS ]; then
      transfers=$TRANSFERS
      return 1
    fi
    sleep 1
  done
  wait "$fetching"
}

# Succeeds when the work is fetched or cannot be. Fails if the provider refused $1 times in a row to
# switch the machine on, since the work may still be there.
rescue() {
  booting=0 transfers=0 refusals=0
  while is_wanted; do
    attempt && return
    failure=$?
    if ! is_late; then
      sleep 5
      continue
    fi
    # The machine has powered off by now. Only an answer shows that the host is online, so without
    # one the failure does not count.
    sh "$folder/wake.sh" >&2
    case $? in
    0) refusals=0 ;;
    "$NO_MACHINE") return 0 ;;
    *)
      [ $((refusals += 1)) -lt "$1" ] || return 1
      back_off "$refusals"
      continue
      ;;
    esac
    if [ "$failure" = $NO_ANSWER ]; then
      [ $((booting += overtime + 5)) -le $BOOT_SECONDS ] || return 0
      sleep 5
    else
      [ $((transfers += 1)) -lt $TRANSFERS ] || return 0
    fi
  done
}

# Tries $1 times.
destroy() {
  failures=0
  until sh "$folder/destroy.sh" >&2; do
    [ -d "$folder" ] && [ $((failures += 1)) -lt "$1" ] || return 1
    back_off "$failures"
  done
}

if [ "$mode" = rescue ]; then
  rescue 4
  exit
fi

exec 3<&0 </dev/null
{ cat <&3 >/dev/null; : >"$folder/orphaned"; } 2>/dev/null &
exec 3<&-
until { [ -e "$folder/orphaned" ] && ! is_kept; } || [ "$(now)" -ge "$last_call" ]; do
  [ -d "$folder" ] || exit
  sleep 1
done
rescue $A_DAY_OF_TRIES || exit
while is_kept && ! is_late; do sleep 1; done

if [ -e "$folder/rented.json" ]; then
  destroy $A_DAY_OF_TRIES
else
  # The order may be under way still, so there is a second look when it cannot be.
  destroy 15
  waited=0
  while [ -d "$folder" ] && ! is_late && [ $((waited += 1)) -le 1800 ]; do sleep 1; done
  destroy 15
fi && rm -rf "$folder"
