"""One file for each learning rule."""
