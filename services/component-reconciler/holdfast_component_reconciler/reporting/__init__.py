"""What a Component says about itself: its status, Events and metrics."""
