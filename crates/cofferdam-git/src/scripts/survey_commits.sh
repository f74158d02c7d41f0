# shellcheck shell=sh
# With the other survey scripts, lists the work in this repository.
# $1 stands in for a HEAD that has no commit; $2 is the commit that the agent began with;
# $3 is `running`, `stopped` or `interrupted`; $4 and $5 limit the bytes and the number of changed files.
# Commits are listed first: they are safe even if the rest fails.
tab='	'
newline='
'
if [ "$3" = running ]; then
  export GIT_OPTIONAL_LOCKS=0
else
  for lock in index.lock HEAD.lock cofferdam/index.lock cofferdam/other-index.lock; do
    # Left by a git that was killed.
    [ ! -e "$GIT_DIR/$lock" ] || rm -f "$GIT_DIR/$lock" || :
  done
fi

at=$(git rev-parse -q --verify 'HEAD^{commit}') || at=$1
branch_format='--format=branch %(objectname) %(refname:strip=2)'
# A commit that git cannot parse breaks the walk of `--no-merged`.
branches=$(git for-each-ref --no-merged "$at" "$branch_format" refs/heads) ||
  branches=$(git for-each-ref "$branch_format" refs/heads)
echo "at $at${branches:+$newline}$branches"
# Last, since adding the files may make the first object.
trap '[ ! -d "$GIT_DIR/lfs/objects" ] || echo lfs' EXIT
for state in MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD rebase-merge rebase-apply BISECT_START; do
  [ ! -e "$GIT_DIR/$state" ] || echo busy
done
# Half way through a rebase or a bisection, HEAD lacks some of the commits.
for state in rebase-merge/orig-head rebase-apply/orig-head BISECT_START; do
  if [ -f "$GIT_DIR/$state" ] && read -r original <"$GIT_DIR/$state"; then
    original=$(git rev-parse -q --verify "$original^{commit}") && echo "result $original"
  fi
done
if [ -s "$GIT_DIR/logs/refs/stash" ]; then
  git log -g --format='stash %H' refs/stash -- || :
fi
# The user's tags are packed, so these are the agent's.
for tag in "$GIT_DIR"/refs/tags/*; do
  [ -e "$tag" ] || break
  git for-each-ref --no-merged "$at" --format='%(refname)' "${tag#"$GIT_DIR"/}" | while read -r name; do
    echo "branch $(git rev-parse "$name^{commit}") ${name#refs/}"
  done
done

# A submodule's commit is work if the repository around it has recorded it, wherever HEAD is now.
if [ -f "$GIT_DIR/cofferdam/superproject" ]; then
  { read -r outer && read -r seeded && IFS= read -r path; } <"$GIT_DIR/cofferdam/superproject"
  (
    GIT_DIR=$GIT_DIR/$outer
    # shellcheck disable=SC2086 # a list
    git rev-list --ignore-missing --branches HEAD $seeded -- |
      git --literal-pathspecs diff-tree --stdin --no-commit-id -r -c --raw --ignore-submodules=none -- "$path"
  ) | while IFS=$tab read -r entry _; do
    entry=${entry% *}
    tip=$(git rev-parse -q --verify "${entry##* }^{commit}") || continue
    git merge-base --is-ancestor "$tip" "$at" || echo "branch $tip recorded"
  done
fi
