"""The network's outputs in, hypotheses and verified transcripts out."""
