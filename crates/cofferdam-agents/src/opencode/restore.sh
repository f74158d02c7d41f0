# shellcheck shell=sh
opencode import "$2/$1.json"
