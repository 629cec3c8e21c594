"""What is served: the network's scores, blended with counts from the log."""
