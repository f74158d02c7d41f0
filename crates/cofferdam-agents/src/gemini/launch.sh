# shellcheck shell=sh disable=SC2154 # see locate.sh
# Starts it with the settings $1, on a copy of the conversation $2 if that is given.
settings=$1 parent=$2 ours='// Cofferdam rewrites this file for as long as it starts with this line.'
shift 2
if [ ! -e "$home/settings.json" ] || [ "$(head -n 1 "$home/settings.json")" = "$ours" ]; then
  mkdir -p "$home" && printf '%s\n' "$ours" "$settings" >"$home/settings.json" || exit
else
  case $settings in *thinkingConfig*)
    echo "effort cannot be set, since $home/settings.json is your own: set it there" >&2
    exit 2
    ;;
  esac
fi
[ -z "$parent" ] || set -- "$@" --session-file "$(file_of "$parent")"
exec gemini "$@"
