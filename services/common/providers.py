"""The providers of models that first use offers."""

# The name, the API, the address and a model to suggest.
PROVIDERS = (
    ("Anthropic", "anthropic", "https://api.anthropic.com", "claude-sonnet-5-5"),
    ("OpenAI", "responses", "https://api.openai.com/v1", "gpt-6.2-sol"),
    ("OpenRouter", "chat", "https://openrouter.ai/api/v1", "openrouter/auto"),
)
