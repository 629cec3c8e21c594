"""A policy's value, from logged steps alone."""
