"""Training and scoring in a game of several players."""
