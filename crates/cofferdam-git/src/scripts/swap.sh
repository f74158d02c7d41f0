# shellcheck shell=sh
# Turns the files that the index entries in $1 describe into those in $2, and touches no other.
use_scratch_index
load() {
  git read-tree --empty
  printf %s "$1" | git update-index --index-info
}
load "$2"
wanted=$(git write-tree)
load "$1"
git read-tree --reset -u "$wanted"
