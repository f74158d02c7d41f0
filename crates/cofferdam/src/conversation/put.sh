# shellcheck shell=sh
set -e
umask 077

# Makes this folder the `cwd` in the first line of the file $1.
relocate() {
  relocated=$(pwd -P | sed 's/[\\"]/\\&/g; s/[\\&|]/\\&/g')
  sed -E '1s|"cwd":"([^"\\]+\\.)*[^"\\]*"|"cwd":"'"$relocated"'"|' "$1" >"$1.new"
  mv "$1.new" "$1"
}

# Copies the file $1 to $2, unless that has all of it already. One that has gone another way is renamed.
put() {
  mkdir -p "${2%/*}"
  # Byte 052 is the mask over a secret.
  if [ -e "$2" ] && cmp -l "$1" "$2" 2>/dev/null | grep -qvE '^ *[0-9]+ +52 '; then
    mv "$2" "$2.replaced-$(date +%s)-$$"
  elif [ -e "$2" ] && [ "$(wc -c <"$2")" -ge "$(wc -c <"$1")" ]; then
    return
  fi
  cp "$1" "$2.$$"
  mv "$2.$$" "$2"
}
