# shellcheck shell=sh
# Has the working branch $1 be at $2 and checked out, moves the user's branch $3 to $4, and then, if
# there is a commit $5, resets to it in the mode $6. Prints what keeps it from that.
git cat-file -e "${5:-$4}" 2>/dev/null || { echo lacks && exit; }
git update-ref "refs/heads/$1" "$2"
git symbolic-ref HEAD "refs/heads/$1"
git update-ref "refs/heads/$3" "$4"
[ -n "$5" ] || exit 0
git update-index -q --refresh >/dev/null || :
git reset -q "$6" "$5" || echo blocked
