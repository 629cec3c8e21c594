"""A second back end: a function of tensors as plain C, which needs no Python to run."""
