# shellcheck shell=sh
# Fails unless the sandbox has its tools and can read and write its repository.
for tool in git tar; do
  (unset -f git && command -v "$tool" >/dev/null) || {
    echo "$tool is not installed" >&2
    exit 127
  }
done
if [ ! -w . ] || [ ! -w "$GIT_DIR" ]; then
  echo "the sandbox's user may not write to the workspace" >&2
  exit 1
fi
git cat-file -e 'HEAD^{tree}'
