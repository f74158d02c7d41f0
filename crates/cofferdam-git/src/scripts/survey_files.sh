# shellcheck shell=sh disable=SC2154 # see survey_commits.sh
# Lists the files that differ from HEAD, and the ignored files. If any differs, all are left in the
# scratch index.
[ -n "$has_files" ] || exit 0

# Git would wait indefinitely to open one of these as a FIFO, which has no content.
for path in .gitignore .gitattributes; do
  [ ! -p $path ] || { rm -f $path && echo "unreadable $path"; }
done
if [ "$3" = interrupted ] && ! git ls-files >/dev/null 2>&1; then
  rm -f "$GIT_DIR/index" && git read-tree "$at"
fi

# A repository inside this one is committed as a bare pointer, which would lose its files.
embedded=
added=$(git diff-index --cached --diff-filter=AT "$2" --)
case $added in *" 160000 "*)
  embedded=$(printf '%s\n' "$added" | while IFS=$tab read -r modes path; do
    case $modes in *" 160000 "*) [ ! -d "$path/.git" ] || printf '%s\n' "$path" ;; esac
  done)
  ;;
esac
# Includes git's warnings about directories that it cannot open.
changes=$(git status --porcelain --untracked-files=normal --ignored=matching --no-renames --ignore-submodules=dirty 2>&1) ||
  changes="failed$newline!! "

# Lists the untracked files of the index in use, except bulk directories and what setup created.
list_ignored() {
  case $newline$changes in *"$newline!! "*) ;; *) return 0 ;; esac
  [ ! -f "$GIT_DIR/cofferdam/not-saved" ] ||
    git -c core.quotePath=false ls-files -t --others --exclude-from="$GIT_DIR/cofferdam/not-saved" 2>&1
}

# Prints the index entries with assume-unchanged or skip-worktree, whose edits `git status` omits.
list_flagged() {
  git ls-files -v | if command -v grep >/dev/null; then grep '^[a-zS] '; else
    while IFS= read -r entry; do case $entry in [a-zS]*) printf '%s\n' "$entry" ;; esac; done
  fi
}
flagged=$(list_flagged) || :

case $changes in '' | '!! '*)
  [ -n "$embedded$flagged" ] || [ -s "$GIT_DIR/cofferdam/copied" ] || { list_ignored && exit; }
  ;;
esac
case $newline$changes in *"$newline"U* | *"$newline"?U* | *"$newline"AA* | *"$newline"DD*) echo busy ;; esac
case $changes in *'could not open directory'*)
  git ls-files --others --exclude-standard 2>&1 >/dev/null | while IFS= read -r warning; do
    path=${warning#*"could not open directory '"}
    [ "$path" = "$warning" ] || printf 'unreadable %s\n' "${path%"': "*}"
  done
  ;;
esac

# Clears both flags, except on files that a sparse checkout omits.
clear_flags() {
  paths=$(printf '%s\n' "$flagged" | while IFS= read -r entry; do printf '%s\n' "${entry#? }"; done)
  printf '%s\n' "$paths" | git update-index --no-assume-unchanged --stdin
  deleted=$(git ls-files --deleted)
  printf '%s\n' "$paths" | git update-index --no-skip-worktree --stdin
  git ls-files --deleted | git update-index --skip-worktree --stdin
  [ -z "$deleted" ] || printf '%s\n' "$deleted" | git update-index --no-skip-worktree --stdin
}

# Stages all files in the scratch index. Exits with 3 if they exceed $1 bytes or $2 files.
stage_files() (
  set -e
  use_scratch_index
  if [ -f "$GIT_DIR/index" ]; then
    # A copy knows which files are unchanged, so they need not be read again.
    (cd "$GIT_DIR" && tar -cf - index) | (cd "$GIT_DIR/cofferdam" && tar -xf -)
  else
    git read-tree "$at"
  fi
  [ -z "$flagged" ] || clear_flags
  [ -z "$embedded" ] || printf '%s\n' "$embedded" | git update-index --force-remove --stdin

  # Git walks into an inner repository like any folder once the index has an entry below it.
  while untracked=$(git ls-files --others --exclude-standard)$newline; do
    case $untracked in *"/$newline"* | *"/\"$newline"*) ;; *) break ;; esac
    empty=$(git hash-object -w --stdin </dev/null)
    printf %s "$untracked" | while IFS= read -r path; do
      case $path in
      */) printf '100644 %s\t%s.cofferdam-entry\n' "$empty" "$path" ;;
      */\") printf '100644 %s\t%s.cofferdam-entry"\n' "$empty" "${path%\"}" ;;
      esac
    done | git update-index --index-info
    [ "$untracked" != "${before-}" ] || break
    before=$untracked
  done
  # Reading a huge file takes minutes. Without these tools, the host refuses it afterwards.
  if excess=$({ git ls-files -z --others --modified --exclude-standard | xargs -0 ls -dln -- |
    awk -v bytes="$1" -v files="$2" '/^[-l]/ { sum += $5; count++ }
      END { if (sum <= bytes && count <= files) exit 1; printf "%.0f %.0f", sum, count }'; } 2>/dev/null); then
    echo "excess $excess"
    exit 3
  fi
  git -c core.safecrlf=false -c core.sparseCheckout=false add --all --ignore-errors ||
    { [ $? = 1 ] && list_unreadable ''; } || exit 1
  # Copied files are hidden from the agent's `git add`, but its edits to them are still work.
  if [ -s "$GIT_DIR/cofferdam/copied" ]; then
    git update-index --add --remove -z --stdin <"$GIT_DIR/cofferdam/copied"
  fi
)

# Lists the changed files without writing to the disk, for the host to fetch one by one.
list_unstaged() {
  export GIT_OPTIONAL_LOCKS=0
  paths=$(git -c core.quotePath=false diff --name-only --no-renames --ignore-submodules "$at" -- &&
    git -c core.quotePath=false ls-files --others --exclude-standard) || return
  list_ignored
  [ -z "$paths" ] || printf '%s\n' "$paths" | while IFS= read -r path; do printf 'unstaged %s\n' "$path"; done
  echo unstaged-end
}

set +e
stage_files "$4" "$5"
status=$?
[ $status = 0 ] || [ $status = 3 ] || [ "$3" = running ] || list_unstaged
[ $status = 0 ] || exit 1
set -e
use_scratch_index
list_ignored
git diff-index --cached --no-renames --ignore-submodules=none "$at" --
