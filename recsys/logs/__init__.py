"""Logs of who rated or clicked what, as a source of experience."""
