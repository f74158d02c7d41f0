#!/bin/sh
# Turns the Debian system in $1 into a cloud image, whose npm uses the mirror at $2.
set -eu
here=$(dirname "$0")
cd "$1"

install "$here/init.sh" usr/sbin/init
install "$here/poweroff.sh" usr/sbin/poweroff
install -m 644 "$here/cloud.cfg" etc/cloud/cloud.cfg
# Debian's list of data sources would win over ours, and some of them probe the network.
rm -f etc/cloud/cloud.cfg.d/90_dpkg.cfg
rm etc/ssh/ssh_host_*
echo "registry=$2" >etc/npmrc
# Docker's daemon cannot run in an unprivileged container, so no package may start a service.
printf '#!/bin/sh\nexit 101\n' >usr/sbin/policy-rc.d
chmod +x usr/sbin/policy-rc.d

mkdir packages
APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get --yes install --download-only git docker.io
mv var/cache/apt/archives/*.deb packages
(cd packages && apt-ftparchive packages . >Packages)
rm -f etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/packages ./' >etc/apt/sources.list
