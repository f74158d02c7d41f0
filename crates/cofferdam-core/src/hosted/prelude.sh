# shellcheck shell=sh disable=SC2154 # `folder` and `sweep` are defined before this

end_processes() {
  tries=0
  until sweep; do
    [ $((tries += 1)) -lt 500 ] || return 1
  done
}

delete_folder() {
  # A link stands for a `worktree_path`, and is only there if the sandbox made that folder.
  workspace=$(cd "$folder/workspace" 2>/dev/null && pwd -P) || workspace=$folder
  [ -f "$folder/made" ] && read -r made <"$folder/made" && [ "$made" = "$workspace" ] || workspace=$folder
  rm -rf "$workspace" "$folder" 2>/dev/null || {
    chmod -R u+rwx "$workspace" "$folder" 2>/dev/null
    rm -rf "$workspace" "$folder"
  }
}
