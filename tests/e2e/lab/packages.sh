# shellcheck shell=sh
# Makes something for git, npm, pip and cargo to fetch from each of the URLs that it is given.
set -e
git clone -q --bare ../my\ café repo.git && git -C repo.git update-server-info

mkdir package && echo '{"name": "greeting", "version": "1.0.0"}' >package/package.json
tar -czf greeting.tgz package

mkdir -p wheel/greeting-1.0.dist-info simple/greeting && cd wheel
printf 'Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n' >greeting-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >greeting-1.0.dist-info/WHEEL
touch greeting.py greeting-1.0.dist-info/RECORD
/usr/bin/python3 -m zipfile -c ../simple/greeting/greeting-1.0-py3-none-any.whl ./* && cd ..

mkdir -p greeting-1.0.0/src && touch greeting-1.0.0/src/lib.rs
printf '[package]\nname = "greeting"\nversion = "1.0.0"\n' >greeting-1.0.0/Cargo.toml
tar -czf greeting.crate greeting-1.0.0
sum=$(sha256sum greeting.crate | cut -c -64)

for url; do
  folder=${url%%:*}
  mkdir -p "$folder/gr/ee"
  printf '{"name":"greeting","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"greeting","version":"1.0.0","dist":{"tarball":"%s/greeting.tgz"}}}}' "$url" >"$folder/greeting"
  printf '{"dl":"%s/{crate}.crate"}' "$url" >"$folder/config.json"
  printf '{"name":"greeting","vers":"1.0.0","deps":[],"cksum":"%s","features":{}}\n' "$sum" >"$folder/gr/ee/greeting"
done
