# shellcheck shell=sh
# Commits the files of snapshot $1, with the message on stdin. The repository's hooks run.
git read-tree --reset "$1" 2>/dev/null || {
  # Git refuses to replace the entry of an edited file that is assume-unchanged or skip-worktree.
  git diff-index --cached --name-only -z "$1" -- | git update-index --force-remove -z --stdin
  git read-tree --reset "$1"
} && git commit --quiet --cleanup=whitespace --file -
