# shellcheck shell=sh
folder=$(pwd -P | sed 's/[\\"]/\\&/g') program=$1
shift
exec "$program" "--config=projects={\"$folder\"={trust_level=\"trusted\"}}" "$@"
