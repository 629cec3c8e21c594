"""The Schedule seam: when an agent learns, and from which batches."""
