"""One person's clips in, a prompt that passed its held-out check out."""
