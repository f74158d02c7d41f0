# shellcheck shell=sh
# Functions that note what a machine lacks, and then install it in one go.
packages='' agents='' updated='' wanted_node=0 node_prefix=/usr/local

need() {
  command -v "$1" >/dev/null || packages="$packages $2"
}

# The program $1 comes from the package $2, and needs Node $3, as 1000 times its major version plus its minor.
need_agent() {
  "${SHELL:-sh}" -l -c "command -v $1" </dev/null >/dev/null 2>&1 && return
  need npm npm
  agents="$agents $2"
  [ "$3" -le "$wanted_node" ] || wanted_node=$3
  has_required_node && return
  need curl curl
  # The build from nodejs.org links libatomic, which a minimal system lacks.
  /sbin/ldconfig -p 2>/dev/null | grep -q 'libatomic\.so\.1' || packages="$packages libatomic1"
}

# Succeeds if no agent needs Node, or if the installed one is recent enough.
has_required_node() (
  [ "$wanted_node" -gt 0 ] || exit 0
  version=$(node --version 2>/dev/null) && version=${version#v} && minor=${version#*.} || exit
  [ $((${version%%.*} * 1000 + ${minor%%.*})) -ge "$wanted_node" ]
)

# A distribution's Node is often too old for an agent, so this takes the makers' own build.
install_node() (
  has_required_node && exit
  echo "installing Node 26"
  url=${NODEJS_ORG_MIRROR:-https://nodejs.org/dist}/latest-v26.x
  case $(uname -m) in aarch64) cpu=arm64 ;; *) cpu=x64 ;; esac
  folder=$(mktemp -d) && cd "$folder" || exit
  trap 'rm -r "$folder"' EXIT
  curl -fsSL "$url/SHASUMS256.txt" | grep -- "-linux-$cpu.tar.gz\$" >sum && read -r _ name <sum &&
    curl -fsSL "$url/$name" >"$name" && sha256sum --quiet -c sum &&
    as_root tar -xzf "$name" -C "$node_prefix" --strip-components=1 --no-same-owner
)

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi </dev/null
}

# shellcheck disable=SC2086 # the lists are meant to be split
install_all() {
  if [ -n "$packages" ]; then
    echo "installing$packages"
    # A new machine's own updates may hold apt's locks for a while.
    tries=0
    until [ -n "$updated" ] || as_root apt-get -qq update; do
      [ $((tries += 1)) -lt 12 ] && command -v apt-get >/dev/null || return 1
      sleep 5
    done
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
      install --no-install-recommends ca-certificates $packages >/dev/null || return
    packages='' updated=yes
  fi
  [ -n "$agents" ] || return 0
  install_node || return
  echo "installing$agents"
  as_root npm install --global --no-audit --no-fund --loglevel=error $agents && agents=''
}
