# shellcheck shell=sh disable=SC2154 # see prelude.sh
# Holds the lease under the name $1: answers each line, and ends the sandbox's processes at the last.
trap '' PIPE
while read -r _; do echo; done
# A lease that stalled may end long after another has taken over.
read -r holder <"$folder/holder" && [ "$holder" = "$1" ] && end_processes
