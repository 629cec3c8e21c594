"""A first spec for an env, which `rlbuf init` prints."""
