"""Reading the cluster directly, for the subcommands that work while the services are down."""
