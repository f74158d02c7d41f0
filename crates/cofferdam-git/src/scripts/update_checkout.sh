# shellcheck shell=sh
# Runs on the host, with git and its options as "$@". Updates the files, the journal's copy of the
# index, and then the branch. As one script, the update completes if only Cofferdam is killed.
export GIT_INDEX_FILE="$COFFERDAM_JOURNAL/index"
if [ -n "$COFFERDAM_REFRESH" ]; then
  "$@" update-index -q --unmerged --refresh || exit
fi
"$@" read-tree -m "$COFFERDAM_MODE" "$COFFERDAM_OLD" "$COFFERDAM_NEW" || exit
echo "update $COFFERDAM_REF" >"$COFFERDAM_JOURNAL/ref-update" || exit
"$@" update-ref -m cofferdam "$COFFERDAM_REF" "$COFFERDAM_NEW" "$COFFERDAM_OLD" || {
  status=$?
  # Unless a signal killed it, git has removed its own lock files.
  [ "$status" -gt 128 ] || rm -f "$COFFERDAM_JOURNAL/ref-update"
  exit "$status"
}

# Cofferdam installs the index, unless it has exited and stdout has no reader.
trap '' PIPE
echo 2>/dev/null && exit
mv -f "$GIT_INDEX_FILE" "$GIT_DIR/index" && rm -f "$GIT_DIR/index.lock" && rm -rf "$COFFERDAM_JOURNAL"
