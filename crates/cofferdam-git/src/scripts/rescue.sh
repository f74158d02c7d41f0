# shellcheck shell=sh disable=SC2154,SC2086 # the scripts are defined before this; lists are split
# Does what a save does with no host to talk to, and prints it all as tar.
out=$PWD/.git failed=''
members=$out/cofferdam/rescue-members
: >"$members" || exit

# Keeps what the script $2 prints, given the further arguments, as the member $1.
keep() {
  member=cofferdam/rescue.$label.$1 script=$2
  shift 2
  sh -c "$script" sh "$module" "$@" </dev/null >"$out/$member" && echo "$member" >>"$members" && return
  failed=yes
  return 1
}

# $1 labels a repository, $2 is its git folder if it is a submodule, $3 excludes what the host has,
# and the rest is for the survey.
rescue() {
  label=$1 module=$2 sent=$3 at='' result='' others='' changed=''
  shift 3
  keep survey "$survey" "$@"
  status=$?
  [ $status = 0 ] || echo "$member" >>"$members"
  keep status "echo $status"
  set --
  while IFS= read -r line; do
    kind=${line%% *} tip=${line#* }
    [ "$kind" = '?' ] || tip=${tip%% *}
    case $kind in
    '?') [ $# -ge "$max_ignored_count" ] || set -- "$@" "$tip" ;;
    at) at=$tip ;;
    result) result=$tip ;;
    branch | stash | replaced) others="$others $tip" ;;
    :*) changed=yes && break ;;
    esac
  done <"$out/cofferdam/rescue.$label.survey"
  [ -n "$at" ] || return
  # Commits come first: they are safe even if the file is cut short.
  keep result.pack "$pack" "${result:=$at}" $sent
  sent="$sent ^$result"
  # A pack for each, so that a malformed one keeps no other out.
  for tip in $others; do keep "$tip.pack" "$pack" "$tip" $sent; done
  if [ -n "$changed" ] && keep snapshot "$snapshot" "$at" '' && read -r tip <"$out/$member"; then
    keep snapshot.pack "$pack" "$tip" $sent
  fi
  [ $# = 0 ] || keep ignored "$send_files" $ignored_limits "$@"
  git_dir=$PWD/${module:-.git}
  for object in "$git_dir"/lfs/objects/*/*/*; do
    [ ! -f "$object" ] || [ -e "$git_dir/cofferdam/lfs-seeded/${object##*/}" ] || echo "${object#"$out"/}"
  done >>"$members" || failed=yes
  keep end :
}

send() {
  cd "$out" && archive <"$members" && [ -z "$failed" ]
}
