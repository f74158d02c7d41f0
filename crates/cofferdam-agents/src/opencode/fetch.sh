# shellcheck shell=sh
# Its conversations are in a database, and its ids start alike.
case $1 in ses_*) ;; *) exit 0 ;; esac
folder=$(mktemp -d) || exit
if opencode export "$1" >"$folder/$1.json"; then give "$folder/$1.json"; fi
rm -r "$folder"
