"""A training run: assembling it, its loop, its evaluation and its files."""
