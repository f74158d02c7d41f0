# shellcheck shell=sh
# Waits for the lease to end, then runs the given sweep until it finds nothing left to kill.
while read -r _; do :; done
for _ in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20; do
  "$@" && exit 0
done
