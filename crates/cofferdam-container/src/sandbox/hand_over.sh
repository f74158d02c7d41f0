# shellcheck shell=sh
# Runs as root. Gives owner $1 the files in folder $2 that the `find` expression after it selects.
owner=$1 folder=$2
shift 2
find "$folder" -xdev "$@" -exec chown -h "$owner" {} +
