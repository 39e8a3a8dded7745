"""Transcripts and true texts in, error rates and reliabilities out."""
