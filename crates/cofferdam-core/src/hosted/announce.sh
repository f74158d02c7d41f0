# shellcheck shell=sh disable=SC2154 # see prelude.sh and open.sh
echo "GIT_CEILING_DIRECTORIES=$folder"
echo "processor=$(uname -m 2>/dev/null)"
workspace=$(cd "$folder/workspace" && pwd -P) || exit
echo "workspace=$workspace"

# Cofferdam answers once it knows of the folder. If it has gone before that, nobody else would delete it.
if ! read -r _ && [ "$mode" = create ]; then
  delete_folder
  exit
fi
