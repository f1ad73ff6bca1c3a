"""The calls that leave this process: Anthropic through its SDK, and every other provider through pydantic-ai."""
