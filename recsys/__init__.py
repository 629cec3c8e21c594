"""Recommenders. They join rlbuf through its seams and entry points, as any package could."""
