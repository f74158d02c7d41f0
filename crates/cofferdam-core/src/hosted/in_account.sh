# shellcheck shell=sh disable=SC2154 # see prelude.sh
# Prints the variables that keep commands out of the rest of an account.
# The last line, since a profile may print others.
# shellcheck disable=SC2016
login=$("${SHELL:-sh}" -l -c 'exec sh -c "echo; echo \"\$PATH\""' </dev/null 2>/dev/null) || login=$PATH
echo "PATH=${login##*
}"
echo "HOME=$folder/home"
echo "TMPDIR=$folder/tmp"
[ ! -d "$HOME/.rustup" ] || echo "RUSTUP_HOME=$HOME/.rustup"
echo "cache=$HOME/.cache/cofferdam/hosted"
