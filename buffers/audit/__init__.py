"""What is in a saved buffer. Files are read a piece at a time, never whole."""
