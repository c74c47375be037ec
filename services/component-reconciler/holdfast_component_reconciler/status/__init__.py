"""The state machine and history, the one status writer, Events and metrics."""
