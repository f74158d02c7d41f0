# shellcheck shell=sh disable=SC2154 # see launch_helpers.sh
# Pi reads no base URL from a variable, and --append-system-prompt hides the user's APPEND_SYSTEM.md.
# An extension sets both without changing the user's settings.
[ -n "$COFFERDAM_PI_BASE_URL$COFFERDAM_INSTRUCTIONS" ] || exec pi "$@"
write_file "$cache_directory/pi-extension.js" 'export default pi => {
  const { COFFERDAM_PI_PROVIDER: provider, COFFERDAM_PI_BASE_URL: baseUrl, COFFERDAM_INSTRUCTIONS: instructions } = process.env
  if (baseUrl) pi.registerProvider(provider, { baseUrl })
  if (instructions) pi.on("before_agent_start", event => ({ systemPrompt: event.systemPrompt + "\n\n" + instructions }))
}'
exec pi --extension "$cache_directory/pi-extension.js" "$@"
