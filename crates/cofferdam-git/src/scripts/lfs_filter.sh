# shellcheck shell=sh
# Stands in for git-lfs as the `clean` or `smudge` filter ($1), with the same pointers and store.
set -e
store=${0%/cofferdam/*}/lfs
version='version https://git-lfs.github.com/spec/v1'
[ -d "$store/tmp" ] || mkdir -p "$store/tmp"
input=$store/tmp/cofferdam-$$
trap 'rm -f "$input"' EXIT
cat >"$input"
size=$(($(wc -c <"$input")))

locate() {
  rest=${oid#??}
  object=$store/objects/${oid%"$rest"}/${rest%"${rest#??}"}/$oid
}

if [ $size -lt 1024 ] && { read -r first && read -r _ oid; } <"$input" && [ "$first" = "$version" ]; then
  oid=${oid#sha256:}
  locate
  # A pointer whose content is not here stays a pointer.
  if [ "$1" = smudge ] && [ -f "$object" ]; then cat "$object"; else cat "$input"; fi
elif [ "$1" = smudge ] || [ $size = 0 ]; then
  cat "$input"
else
  oid=$(sha256sum <"$input" 2>/dev/null || shasum -a 256 <"$input") || {
    echo 'Git LFS files need sha256sum, shasum or git-lfs in the sandbox' >&2
    exit 1
  }
  oid=${oid%% *}
  locate
  mkdir -p "${object%/*}"
  mv -f "$input" "$object"
  printf '%s\noid sha256:%s\nsize %s\n' "$version" "$oid" $size
fi
