"""Stepping gymnasium envs. Episode ends are settled here, once."""
