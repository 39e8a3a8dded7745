"""Video or frames in, aligned mouth crops out."""
