# shellcheck shell=sh
# Prints how many processes of this cgroup the kernel has killed for memory, under cgroups v2 or v1.
for file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
  [ -r "$file" ] || continue
  while read -r key count; do
    [ "$key" != oom_kill ] || echo "$count"
  done <"$file"
done
