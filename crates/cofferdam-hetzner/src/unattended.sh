# shellcheck shell=sh
# With no Cofferdam running: at the API $1, does $3 (`delete` or `wake`) to what is labelled with the id $2.
endpoint=$1 id=$2 verb=$3

# Sets `status` and `body`. The token goes on stdin, where `ps` does not show it.
call() {
  body=$(curl --disable --silent --show-error --max-time 60 --request "$1" --header @- \
    --write-out '\n%{http_code}' "$endpoint/$2" <<HEADER
Authorization: Bearer $HCLOUD_TOKEN
HEADER
  ) || return
  status=$(printf '%s\n' "$body" | tail -n 1)
  body=$(printf %s "$body" | tr -d ' \t\r\n')
  case $status in 2?? | 404) ;; *) echo "$1 $2: $body" >&2 && return 1 ;; esac
}

# Runs $2 with the path of each thing of kind $1 that is ours. With no JSON parser at hand, each
# id in the list is a candidate, and is read back to see whether it bears the label.
each_of_ours() {
  call GET "$1?label_selector=cofferdam.id%3D$id" && [ "$status" = 200 ] || return
  for candidate in $(printf %s "$body" | grep -o '"id":[0-9]*' | cut -d : -f 2 | sort -u); do
    call GET "$1/$candidate" || return
    case $body in *"\"cofferdam.id\":\"$id\""*) "$2" "$1/$candidate" && found=yes || return ;; esac
  done
}

delete() { call DELETE "$1"; }

switch_on() {
  case $body in *'"status":"running"'*) ;; *) call POST "$1/actions/poweron" ;; esac
}

found=''
if [ "$verb" = wake ]; then
  each_of_ours servers switch_on || exit 1
  [ -n "$found" ] || exit 3
else
  # Deleting is an action that may still fail, so only finding nothing is success.
  each_of_ours servers delete && each_of_ours ssh_keys delete && [ -z "$found" ]
fi
