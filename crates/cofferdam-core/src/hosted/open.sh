# shellcheck shell=sh disable=SC2154 # see prelude.sh
# With $2 `create`, makes the sandbox's folder, with its workspace at $3 if that is given. With
# `attach`, takes it over. Either way its holder is now $1.
name=$1 mode=$2 wanted=$3
if [ "$mode" = attach ]; then
  [ -d "$folder/workspace" ] || { echo gone && exit; }
  echo "$name" >"$folder/holder" && end_processes || exit
else
  (umask 077 && mkdir -p "$folder/home" "$folder/tmp") && echo "$name" >"$folder/holder" || exit
  if [ -z "$wanted" ]; then
    mkdir "$folder/workspace" || exit
  elif mkdir -p "$(dirname "$wanted")" && mkdir "$wanted"; then
    (cd "$wanted" && pwd -P) >"$folder/made" && read -r made <"$folder/made" && ln -s "$made" "$folder/workspace" || exit
  else
    delete_folder
    echo "worktree_path must not exist yet, since it is deleted afterwards" >&2
    exit 1
  fi
fi
