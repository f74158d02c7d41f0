# shellcheck shell=sh
# Runs each argument as a command, and gives what they put in the user's home to that user.
set -e
rm "$0"
export DEBIAN_FRONTEND=noninteractive
for command; do
  sh -c "$command"
done
case $HOME in /home/*) chown -R "$(stat -c %u:%g "$HOME")" "$HOME" ;; esac
