# shellcheck shell=sh
# Prints a pack of what the given revisions select, less what is borrowed from the host.
# A pipeline's status is that of its end, so a failure is passed on as a line that is no object.
{ git rev-list --objects --ignore-missing "$@" -- || echo failed; } |
  git pack-objects --quiet --stdout --local --delta-base-offset
