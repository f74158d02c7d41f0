# shellcheck shell=sh disable=SC3045 # dash, bash and busybox all have `ulimit -S -m`
if [ -r /proc/self/stat ]; then
  ulimit -S -m "$1" || {
    echo "cofferdam: the hard limit of 'ulimit -m' must be unlimited" >&2
    exit 125
  }
else
  export COFFERDAM_MARK="$1"
fi
shift
exec "$@"
