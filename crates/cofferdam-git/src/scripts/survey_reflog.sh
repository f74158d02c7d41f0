# shellcheck shell=sh disable=SC2154,SC2086 # see survey_commits.sh; lists of object ids are split
# Lists the commits that only a reflog reaches: those that HEAD last left by a checkout or a reset.
# A commit that was amended or rebased has a successor, and is not listed.
departures=' '
for reflog in "$GIT_DIR/logs/HEAD" "$GIT_DIR"/worktrees/*/logs/HEAD; do
  [ -r "$reflog" ] || continue
  while read -r old new details; do
    [ "$old" != "$new" ] || continue
    case $departures in *" $old:"*) departures="${departures%%" $old:"*} ${departures#*" $old:"* }" ;; esac
    case ${details#*"$tab"} in
    'checkout: '*) departures="$departures$old:checkout " ;;
    'reset: '*) departures="$departures$old:reset " ;;
    esac
  done <"$reflog"
done

list_reflog_commits() {
  candidates='' orphans=''
  for departure in $departures; do candidates="$candidates ${departure%:*}"; done
  unreachable=$(git rev-list --ignore-missing $candidates --not --all "$1" --) || return 0
  for tip in $candidates; do
    case $unreachable in *"$tip"*) orphans="$orphans $tip" ;; esac
  done
  [ -n "$orphans" ] || return 0
  for tip in $(git merge-base --independent $orphans); do
    # After a squash, HEAD has the same files.
    git diff-tree --quiet "$tip" "$at" -- && continue
    case $departures in
    *" $tip:checkout "*) echo "branch $tip detached" ;;
    *) echo "replaced $tip" ;;
    esac
  done
}
[ "$departures" = ' ' ] || list_reflog_commits "$2"
