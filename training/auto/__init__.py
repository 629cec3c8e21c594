"""`agent: auto`: what an env shows, and the settings that follow from it."""
