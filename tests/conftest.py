import collections
import gc
import os

import pytest

# Tests run side by side, where libraries' spinning threads slow each other down tenfold.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: starts many processes; needs RLBUF_SLOW_TESTS=1")
    config.addinivalue_line("markers", "sampled(n): every nth case runs, and the others are slow")


def pytest_collection_modifyitems(items):
    seen = collections.Counter()
    for item in items:
        if marker := item.get_closest_marker("sampled"):
            if seen[item.function] % marker.args[0]:
                item.add_marker(pytest.mark.slow)
            seen[item.function] += 1


def pytest_collection_finish():
    gc.freeze()  # or every full collection searches all that torch and the tests have imported


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not os.environ.get("RLBUF_SLOW_TESTS"):
        pytest.skip("slow: set RLBUF_SLOW_TESTS=1")
