"""The queues, and the events that put a Component or a Blueprint on them."""
