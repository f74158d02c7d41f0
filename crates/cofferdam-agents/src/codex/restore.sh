# shellcheck shell=sh
for file in "$2"/rollout-[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]T*.jsonl; do
  # The host lacks Cofferdam's provider. Spaces keep each byte in its place, as forks need.
  if [ "$3" = host ]; then
    sed -E 's/("model_provider(_id)?":)"cofferdam"/\1"openai"   /g' "$file" >"$file.new"
    mv "$file.new" "$file"
  fi
  name=${file##*/}
  day=$(echo "$name" | cut -c 9-18 | tr - /)
  put "$file" "${CODEX_HOME:-$HOME/.codex}/sessions/$day/$name"
done
