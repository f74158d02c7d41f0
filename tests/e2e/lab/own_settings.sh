# shellcheck shell=sh
# How a user would have pointed their own copy of each agent at the model server.
mkdir -p ~/.codex ~/.gemini ~/.pi/agent
echo "openai_base_url = \"$OPENAI_BASE_URL\"" >~/.codex/config.toml
export CODEX_API_KEY="$OPENAI_API_KEY"
echo '{"security": {"auth": {"selectedType": "gemini-api-key"}}}' >~/.gemini/settings.json
echo "{\"providers\": {\"anthropic\": {\"baseUrl\": \"$ANTHROPIC_BASE_URL\"}}}" >~/.pi/agent/models.json
export GOOGLE_GEMINI_BASE_URL="$GEMINI_BASE_URL" COPILOT_OFFLINE=true COPILOT_PROVIDER_BASE_URL="$OPENAI_BASE_URL"
export OPENCODE_CONFIG_CONTENT="{\"provider\": {\"anthropic\": {\"options\": {\"baseURL\": \"$ANTHROPIC_BASE_URL/v1\"}}}}"
