"""One training run: starting or resuming it, its loop, and using what it saved."""
