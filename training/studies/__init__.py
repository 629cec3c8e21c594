"""Many runs at once: comparisons, their reports, and sweeps."""
