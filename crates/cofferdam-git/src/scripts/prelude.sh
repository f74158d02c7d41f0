# shellcheck shell=sh disable=SC2034 # the scripts that follow use these
# Comes before each script here, and takes its first argument: the git folder of the submodule to
# work in, or nothing for the top repository. The scripts need nothing but sh, git and tar.
set -e
module=$1 git_dir=.git has_files=yes
shift
if [ -n "$module" ]; then
  # The agent may have moved its files, or removed them, or the whole of it.
  git_dir=$PWD/$module
  [ -d "$git_dir/cofferdam" ] || exit 0
  files=$git_dir/$(command git config --file "$git_dir/config" core.worktree || :)
  if [ -f "$files/.git" ]; then cd "$files"; else cd "$git_dir/cofferdam" && has_files=; fi
elif [ -f .git ]; then
  read -r _ git_dir <.git
fi
# Named outright, so that git never takes a parent folder's repository for a deleted one.
export GIT_DIR="$git_dir" GIT_WORK_TREE=. GIT_NO_REPLACE_OBJECTS=1 LC_ALL=C

git() {
  command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.quotePath=true "$@"
}

# From here on git leaves the agent's own index alone.
use_scratch_index() {
  export GIT_INDEX_FILE="$git_dir/cofferdam/index"
}

# Prints a commit of the index on top of $1.
commit_index() {
  tree=$(git write-tree) &&
    git -c user.name=Cofferdam -c user.email=cofferdam@localhost commit-tree -p "$1" -m 'Uncommitted work' "$tree"
}
