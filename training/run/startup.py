"""Settings for a process that is ours alone."""

import atexit
import gc
import sys


def spare_the_collector() -> None:
    """Importing torch makes a million objects that live to the end. Searching them for cycles,
    again and again and once more on exit, takes a fifth of a short command's time."""
    gc.set_threshold(50_000, 20, 20)
    # Atari's bindings would report what is left uncollected as a leak.
    atexit.register(lambda: None if "ale_py" in sys.modules else gc.freeze())
