"""One module for each subcommand, which it offers as `command`."""
