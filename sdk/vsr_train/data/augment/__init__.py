"""Makes one speaker look, move and be filmed like many."""
