"""Watching torch, and writing down what it does as a list of operations."""
