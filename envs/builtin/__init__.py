"""Our own environments, each with a known answer."""
