"""Data types, errors, notes and the registry: all that agents and envs know of the rest."""
