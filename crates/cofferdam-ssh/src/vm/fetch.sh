# shellcheck shell=sh disable=SC2154 # see prelude.sh
# Ends what runs in the sandbox, prints the line $1, and runs the script $2 in the workspace.
end_processes && cd "$folder/workspace" || exit
printf '\n%s\n' "$1"
HOME=$folder/home sh -c "$2" </dev/null
