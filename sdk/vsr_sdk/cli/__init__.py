"""Arguments in, one library call each, and printed results out."""
