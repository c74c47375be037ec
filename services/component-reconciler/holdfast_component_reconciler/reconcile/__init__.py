"""One reconcile of one Component: what to do is chosen, carried out, and concluded."""
