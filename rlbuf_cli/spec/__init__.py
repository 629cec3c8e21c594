"""From YAML text and --set options to a checked, fully resolved spec."""
