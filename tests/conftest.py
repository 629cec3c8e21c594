import os

# Tests run side by side, where libraries' spinning threads slow each other down tenfold.
os.environ.setdefault("OMP_NUM_THREADS", "1")
