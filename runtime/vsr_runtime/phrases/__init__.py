"""The network's features in, the nearest of a user's own phrases out."""
