"""The layer under the public API. It takes a `Program`, and knows nothing of files or teams."""
