# shellcheck shell=sh disable=SC2154 # `destroy` is defined before this
# A name of the user's choosing is only ours from when `create` succeeds until `destroy` does.
if [ -e "$COFFERDAM_VM_JSON.new" ]; then
  echo "the create command has not reported back, so $COFFERDAM_VM_NAME may be this run's or another's" >&2
  exit 1
fi
[ -e "$COFFERDAM_VM_JSON" ] || exit 0
sh -c "$destroy" >/dev/null && rm -f "$COFFERDAM_VM_JSON"
