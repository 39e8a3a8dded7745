"""A corpus in, a backbone out."""
