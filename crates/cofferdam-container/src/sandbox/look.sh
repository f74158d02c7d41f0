# shellcheck shell=sh
# Prints how the image suits uid $1: whether it has a name, whether its home is its own, whether
# seccomp is on, and that home: $3, or the home of the image's user $2, or failing both the private folder $4.
uid=$1 image_user=$2 home=$3 private_home=$4 named=no owned=no filtered=no
if [ -r /etc/passwd ]; then
  while IFS=: read -r account _ id _ _ folder _; do
    [ "$id" != "$uid" ] || named=yes
    if [ -z "$home" ] && [ -n "$image_user" ]; then
      case $image_user in "$account" | "$id") home=$folder ;; esac
    fi
  done </etc/passwd
fi
case $home in / | /cofferdam/* | /bin | /sbin | /dev | /etc | /tmp | /usr | /usr/bin | /usr/sbin) home= ;; esac
[ -d "$home" ] || home=$private_home
# shellcheck disable=SC3067 # dash, bash and busybox all have -O
[ ! -O "$home" ] || owned=yes
while read -r field mode; do
  [ "$field $mode" != "Seccomp: 2" ] || filtered=yes
done </proc/self/status
echo "$named $owned $filtered $home"
