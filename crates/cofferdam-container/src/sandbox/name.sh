# shellcheck shell=sh
# Runs as root. Gives uid $1 and gid $2 a name, and the home $3: ssh and Node insist on one.
name=agent
if [ -f /etc/passwd ]; then
  while IFS=: read -r account _; do
    [ "$account" != "$name" ] || name=cofferdam
  done </etc/passwd
fi
echo "$name:x:$1:$2::$3:/bin/sh" >>/etc/passwd
echo "$name:x:$2:" >>/etc/group
