#!/bin/sh
# Strips the Debian system in $1. Every lab unpacks it anew, and rootless Podman copies it whole
# for each image that is built on it.
set -eu
cd "$1/usr"
rm -rf include/* lib/*/gconv lib/*/perl share/doc/* share/i18n/* share/info/* share/locale/* share/perl
find share/man -type f -delete

# Debian's npm depends on these, and never loads them.
for module in @babel @types @webassemblyjs caniuse-lite core-js core-js-pure es-abstract eslint \
  lodash lodash-es regenerate-unicode-properties webpack; do
  rm -rf "share/nodejs/$module"
done
