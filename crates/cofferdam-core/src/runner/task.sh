# shellcheck shell=sh disable=SC2034 # the evaluated line uses it
cofferdam_newline='
'
# `read` takes one byte at a time, so the rest of stdin is left for the command.
IFS= read -r cofferdam_program && eval "$cofferdam_program"
# Podman drops output that it has not passed on yet when a process exits with input unread.
while read -r _; do :; done
