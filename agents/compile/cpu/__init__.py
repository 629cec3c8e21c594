"""The back end that runs a list of operations on the CPU, and its kernels."""
