# shellcheck shell=sh
# Adds git and a user with uid $1, gid $2 and home $3 to a Debian or Ubuntu system.
set -e
rm "$0"
if ! command -v apt-get >/dev/null; then
  echo "this base is not Debian or Ubuntu: for another system, write a Dockerfile" >&2
  exit 1
fi
if ! command -v git >/dev/null || ! command -v curl >/dev/null || ! command -v ps >/dev/null; then
  apt-get update
  DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends git ca-certificates curl procps
  rm -rf /var/lib/apt/lists/*
fi
if [ "$1" != 0 ]; then
  # Many images have a user 1000 already. Only one name may own the id, and so the home.
  if taken=$(getent passwd "$1"); then userdel "${taken%%:*}"; fi
  if getent passwd agent >/dev/null; then userdel agent; fi
  getent group "$2" >/dev/null || groupadd --gid "$2" cofferdam
  useradd --no-log-init --uid "$1" --gid "$2" --home-dir "$3" --shell /bin/bash agent
fi
mkdir -p "$3"
chown -R "$1:$2" "$3"
