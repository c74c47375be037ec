"""The console: web pages over the inspection library and the subcommands' own actions."""
