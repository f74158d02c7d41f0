# shellcheck shell=sh
# Compiles the source on stdin with the flags in its arguments, and prints the program.
tar -xf - && rustc "$@" -Clinker=rust-lld -Clinker-flavor=ld.lld main.rs -o relay >&2 && cat relay
