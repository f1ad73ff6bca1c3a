"""One module for each subcommand, which it offers as `command`. `batch`, `cluster` and `common` serve those."""
