# shellcheck shell=sh
# Prints those of the given Git LFS objects that this repository has.
cd "$GIT_DIR/lfs/objects" || exit
for object; do
  [ ! -f "$object" ] || echo "$object"
done | archive
