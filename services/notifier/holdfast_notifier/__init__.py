"""notifier: tells chats and forges of changes of state, and takes their push webhooks."""
