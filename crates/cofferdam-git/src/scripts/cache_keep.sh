# shellcheck shell=sh
# Gives the git folder $2 those of its copies from the cache that $3 names. Then leaves the cache $1
# with just these and the packs $4, which have been sent.
cache=$1 copies=$2/cofferdam/cached packs=$2/objects/pack
for pack in $3; do
  mv "$copies/pack-$pack.pack" "$copies/pack-$pack.idx" "$packs"
done
rm -rf "$copies"

# The sandbox has all that it needs, so a cache that is full or read-only is no failure.
set +e
umask 077
[ -d "$cache" ] || { rm -f "$cache" && mkdir -p "$cache"; } && touch "$cache" || exit 0
for file in "$cache"/pack-*; do
  pack=${file##*/pack-}
  case " $3 " in *" ${pack%.*} "*) ;; *) rm -rf "$file" ;; esac
done
for pack in $3 $4; do
  for file in "pack-$pack.pack" "pack-$pack.idx"; do
    [ ! -f "$cache/$file" ] || continue
    draft=$(mktemp "$cache/pack-draft.XXXXXX") || break 2
    { cat "$packs/$file" >"$draft" && mv -f "$draft" "$cache/$file"; } || rm -f "$draft"
  done
done
find "${cache%/*}" -mindepth 1 -maxdepth 1 -mtime +29 -exec rm -rf {} +
exit 0
