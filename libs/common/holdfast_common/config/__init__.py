"""The configuration file, environment variables and flags."""
