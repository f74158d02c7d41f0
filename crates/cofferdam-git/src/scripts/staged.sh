# shellcheck shell=sh
# Prints a digest of what the index holds, which a mere refresh does not change.
git ls-files --stage -v | git hash-object --stdin
