# shellcheck shell=sh
# Has each installed program land a commit from the image $1, in a new repository. The agent commits
# only if its one interface is the loopback and the gateway answers there.
set -e
image=$1 bin=$COFFERDAM_LAB/bin
cd "$(mktemp -d)"
git init --quiet
git -c user.name=Installs -c user.email=installs@localhost commit --quiet --allow-empty --message Start
echo "agent.command = ['sh', '-s']" >.git/settings.toml
for program in from-git from-packages from-library; do
  prompt="test \$(grep -c : /proc/net/dev) = 1 && git ls-remote http://private.test/ 2>&1 | grep -q \"gateway refused\" &&
    git commit --quiet --allow-empty --message $program"
  case $program in
    from-library) "$bin/$program" "$image" "$prompt" ;;
    *) "$bin/$program" run --config .git/settings.toml --image "$image" "$prompt" ;;
  esac
  test "$(git log -1 --format=%s)" = "$program"
  echo "$program: landed a commit, with the gateway on"
done
