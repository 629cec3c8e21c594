"""Files of steps in other formats, each converted to a scratch .npz that rlbuf can read."""
