"""The subcommands of `oncobench`. Each is imported only when it is called."""
