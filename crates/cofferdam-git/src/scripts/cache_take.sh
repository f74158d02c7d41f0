# shellcheck shell=sh disable=SC2046,SC2086 # lists of object ids are split
# Each argument after $2 names a chain of packs. Copies the first chain that the cache $1 has into
# the git folder $2, and prints each pack's name with the hashes of the copies.
cache=$1 copies=$2/cofferdam/cached
shift 2
for chain; do
  for pack in $chain; do
    [ -f "$cache/pack-$pack.pack" ] || continue 2
    [ -f "$cache/pack-$pack.idx" ] || continue 2
  done
  mkdir -p "$copies"
  for pack in $chain; do
    # Never a link: whoever can write to the cache could change the file after its check.
    cat "$cache/pack-$pack.pack" >"$copies/pack-$pack.pack"
    cat "$cache/pack-$pack.idx" >"$copies/pack-$pack.idx"
    echo $pack $(GIT_DIR=/dev/null git hash-object --no-filters "$copies/pack-$pack.pack" "$copies/pack-$pack.idx")
  done
  break
done
