"""From YAML text and `--set` options to checked sections."""
