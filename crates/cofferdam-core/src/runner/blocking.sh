# shellcheck shell=sh
# Succeeds if both outputs are known to block. A task shares them with its shell, and Node and Bun
# leave them non-blocking, after which `cat` and `tar` fail at the first full pipe.
for output in 1 2; do
  { read -r _ && read -r _ flags; } <"/proc/$$/fdinfo/$output" || exit
  [ $((flags & 04000)) -eq 0 ] || exit
done
