# shellcheck shell=sh
echo ready
# Process 1 cannot be killed from inside, and reaps orphans while it waits for the reader.
# A reader that is killed is started again; one that sees end of file ends the sandbox.
until (while read -r _; do :; done); do :; done
