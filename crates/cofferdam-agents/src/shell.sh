# shellcheck shell=sh
"$(command -v bash || echo sh)" -i
# A shell ends with the status of the last thing typed, which says nothing of the session.
# Only one that was hung up on, killed or terminated has failed.
status=$?
case $status in 129 | 137 | 143) exit $status ;; esac
