"""A folder or someone else's checkpoint in, a frozen network with its tokenizer out."""
