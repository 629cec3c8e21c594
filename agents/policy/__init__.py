"""The Policy seam: from raw observations to the env's actions."""
