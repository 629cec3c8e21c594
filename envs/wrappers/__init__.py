"""What rlbuf knows of the wrappers around an env, wherever they were put."""
