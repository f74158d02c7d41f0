# shellcheck shell=sh
# Prints the names in the folder $1 of the home.
for folder in "$HOME/$1"/*; do
  echo "${folder##*/}"
done
