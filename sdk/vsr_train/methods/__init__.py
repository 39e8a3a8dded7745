"""A user's tensors in, changes to a frozen network out: one adaptation method to a file."""
