"""Trained recommenders at work: lists for people, exported bundles, and play in the simulator."""
