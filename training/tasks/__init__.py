"""The Task seam: where a run's rows come from, and how its policy is scored."""
