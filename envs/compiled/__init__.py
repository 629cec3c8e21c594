"""Envs that are written as a few functions over arrays, which numba compiles."""
