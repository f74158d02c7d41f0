# shellcheck shell=sh disable=SC2154 # `create` is defined before this
# The file that ends in .new exists for as long as the result is unknown.
sh -c "$create" >"$COFFERDAM_VM_JSON.new" && exec mv "$COFFERDAM_VM_JSON.new" "$COFFERDAM_VM_JSON"
status=$?
# A tool that was killed has not said that it failed.
[ "$status" -gt 128 ] || rm -f "$COFFERDAM_VM_JSON.new"
exit "$status"
