#!/bin/sh
# Stands in for a model. Its first fix is wrong; it finds the right one in the check's output.
set -e
case $(cat) in
*"2000 was a leap year"*)
  echo "[scripted] The check says that 2000 was a leap year. Adding the 400-year rule."
  sed -i 's/year % 100 != 0$/(year % 100 != 0 || year % 400 == 0)/' src/lib.rs
  git commit --quiet --all --message "Keep the leap day every 400 years"
  ;;
*)
  echo "[scripted] The test fails for 1900. Leaving out the centuries."
  sed -i 's/year % 4 == 0$/& \&\& year % 100 != 0/' src/lib.rs
  git commit --quiet --all --message "Skip the leap day at the turn of a century"
  ;;
esac
