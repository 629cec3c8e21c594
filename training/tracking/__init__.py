"""Reporting a run to Weights & Biases or MLflow, from a process of its own."""
