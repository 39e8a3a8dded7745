"""Crops and a user's tensors in, the network's outputs out."""
