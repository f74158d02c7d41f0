# shellcheck shell=sh disable=SC2154 # see prelude.sh
# An image need not have a home for the user that it is run as.
[ -w "$HOME" ] || echo "HOME=$folder/home"
