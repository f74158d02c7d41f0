#!/bin/sh
# Process 1 of a cloud server, since systemd needs more than an unprivileged container allows.
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
trap exit TERM

# In the background, since a shell takes signals only while it waits.
{
    cloud-init init --local
    cloud-init init
    service ssh start
    cloud-init modules --mode=config
    cloud-init modules --mode=final
} &

# Waiting also reaps orphans.
while :; do
    sleep infinity &
    wait $!
done
