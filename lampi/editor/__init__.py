"""The language server. Only `server` knows the protocol; the rest answers questions about a text."""
