"""Reading all that a revision is made from: source, values and dependencies."""
