"""Measures a reader, or two engines, on a user's own labelled clips."""
