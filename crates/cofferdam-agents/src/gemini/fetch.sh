# shellcheck shell=sh
give "$(file_of "$1")"
