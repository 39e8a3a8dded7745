"""Crops in, log-probabilities out: the PyTorch modules."""
