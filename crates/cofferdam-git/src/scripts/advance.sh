# shellcheck shell=sh
# Moves to commit $1, keeping what the host put in the workspace where that is possible.
git update-index -q --refresh >/dev/null || :
git reset -q --keep "$1" 2>/dev/null || git reset -q --hard "$1"
