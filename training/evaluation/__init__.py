"""Using a saved policy: acting with it, scoring it, and estimating its value."""
