# shellcheck shell=sh
# Exits unless the loopback is the only interface. The others named here are what a kernel with those
# modules puts in every namespace, and they lead nowhere.
{
  read -r _ && read -r _ && while IFS=': ' read -r name _; do
    case $name in
      lo | tunl0 | sit0 | gre0 | gretap0 | erspan0 | ip_vti0 | ip6_vti0 | ip6tnl0 | ip6gre0) ;;
      *) echo "it has the interface $name" >&2 && exit 200 ;;
    esac
  done
} </proc/net/dev || exit 200
