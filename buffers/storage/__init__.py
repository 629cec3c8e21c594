"""Where rows live: their layout in memory, the ring, and the links between them."""
