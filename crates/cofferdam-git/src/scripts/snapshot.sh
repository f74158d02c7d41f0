# shellcheck shell=sh
# Commits the scratch index on top of $1, after applying the entries in $2, and prints the commit.
use_scratch_index
[ -z "$2" ] || printf %s "$2" | git update-index --index-info
commit_index "$1"
