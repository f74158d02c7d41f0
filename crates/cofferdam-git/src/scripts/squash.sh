# shellcheck shell=sh
# Prints a commit of the files of commit $1 on top of commit $2, the same one at every save.
GIT_AUTHOR_DATE=$(git log -1 --format=%cI "$2")
export GIT_AUTHOR_DATE GIT_COMMITTER_DATE="$GIT_AUTHOR_DATE"
git -c user.name=Cofferdam -c user.email=cofferdam@localhost commit-tree -p "$2" \
  -m "The files of $1, whose history is malformed" "$1^{tree}"
