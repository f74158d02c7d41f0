# shellcheck shell=sh disable=SC2154 # see prelude.sh
# Fills a repository that arrived with nothing but its git folder. $1 is a submodule's `.git` file,
# and the rest are options for git.
if [ -n "$module" ]; then
  cd "$files" || exit
  printf %s "$1" >.git
fi
shift
git "$@" read-tree --reset -u HEAD
