"""The networks and the optimiser that all agents share."""
