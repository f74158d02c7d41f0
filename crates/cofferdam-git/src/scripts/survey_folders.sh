# shellcheck shell=sh disable=SC2154,SC2030,SC2031 # see survey_commits.sh; subshells keep their changes
# Lists the work in folders that are no part of this repository's files. Each becomes one commit.
case $GIT_DIR in /*) absolute_git_dir=$GIT_DIR ;; *) absolute_git_dir=$PWD/$GIT_DIR ;; esac

exec 3>&1

# Lists the files that `git add` could not stage, each after the prefix $1.
list_unreadable() {
  git -c core.quotePath=false ls-files --modified --others --exclude-standard 2>/dev/null |
    while IFS= read -r path; do printf 'unreadable %s%s\n' "$1" "$path"; done
}

# Prints a commit of the files here on top of $1, or $1 if they are as in the tree $2.
commit_folder() {
  export GIT_INDEX_FILE="$absolute_git_dir/cofferdam/other-index"
  git read-tree "$2" || return
  git add --all --ignore-errors || { [ $? = 1 ] && list_unreadable "$PWD/" >&3; } || return
  git diff-index --cached --quiet "$2" && echo "$1" && return
  # With a fixed date, unchanged files give the same commit at every save.
  date=$(git log -1 --format=%cI "$1")
  GIT_AUTHOR_DATE=$date GIT_COMMITTER_DATE=$date commit_index "$1"
}

for other in "$GIT_DIR"/worktrees/*; do
  { read -r folder <"$other/gitdir" && [ -e "$folder" ]; } 2>/dev/null || continue
  folder=${folder%/.git}
  case $folder in "$PWD"/*)
    git check-ignore -q "$folder" || printf '/%s/\n' "${folder#"$PWD"/}" >>"$GIT_DIR/info/exclude"
    [ ! -f "$GIT_DIR/cofferdam/not-saved" ] || printf '/%s/\n' "${folder#"$PWD"/}" >>"$GIT_DIR/cofferdam/not-saved"
    ;;
  esac
  (
    unset GIT_DIR GIT_WORK_TREE
    cd "$folder" || exit
    tip=$(git rev-parse HEAD)
    tip=$(commit_folder "$tip" "$tip")
    git merge-base --is-ancestor "$tip" "$at" || echo "branch $tip worktree/${other##*/}"
  )
done

# Whether the submodule here is just as it was cloned, or at the commit $1.
is_untouched() (
  unset GIT_WORK_TREE
  GIT_DIR=.git
  [ -e .git ] && work=$(git status --porcelain && git rev-list -1 --ignore-missing HEAD --not --remotes --tags "$1" --) &&
    [ -z "$work" ]
)

# Copies the history of the submodule here into the repository around it, and prints its HEAD.
adopt_commits() (
  unset GIT_WORK_TREE
  GIT_DIR=.git
  [ -e .git ] && new=$(git rev-list -1 --ignore-missing HEAD --not --remotes --tags "$1" --) && [ -n "$new" ] || return 0
  # Without its first commits the history would not pass the host's checks.
  [ "$(git rev-parse --is-shallow-repository)" = false ] || return 0
  GIT_DIR=$absolute_git_dir git cat-file -e "$new" 2>/dev/null ||
    echo "$new" | git pack-objects --quiet --revs --stdout | GIT_DIR=$absolute_git_dir git index-pack --stdin >/dev/null
  echo "$new"
)

# A submodule that the host has no copy of has nowhere else to send its work, so that is saved here.
[ ! -f .gitmodules ] || git config --file .gitmodules --name-only --get-regexp '^submodule\..*\.path$' | while IFS= read -r key; do
  path=$(git config --file .gitmodules "$key")
  { read -r _ inner <"$path/.git" && [ -d "$path/$inner/cofferdam" ]; } 2>/dev/null && continue
  case $(git --literal-pathspecs ls-files --stage -- "$path") in "160000 "*) ;; *) continue ;; esac
  recorded=$(git rev-parse -q --verify "$2:$path") || recorded=$2
  cd "./$path" 2>/dev/null || continue
  if ! is_untouched "$recorded"; then
    tip=$(GIT_DIR=$absolute_git_dir && commit_folder "$at" "$(git mktree </dev/null)")
    [ "$tip" = "$at" ] || echo "branch $tip submodule/$path"
    tip=$(adopt_commits "$recorded")
    [ -z "$tip" ] || echo "branch $tip submodule-commits/$path"
  fi
  cd "$OLDPWD" || exit
done
