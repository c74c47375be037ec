"""Reading and writing one deployed object at a time, for applying and pruning alike."""
