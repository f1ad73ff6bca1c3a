"""One module for each subcommand, which it offers as `command`. The other modules serve those."""
