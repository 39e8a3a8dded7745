"""Labelled video in, takes and augmented batches out."""
