import gc
import os

import pytest

# Tests run side by side, where libraries' spinning threads slow each other down tenfold.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: a long grid, or many processes; .ci/run runs it")


def pytest_collection_finish():
    import torch  # noqa: F401 (or a `train` in this process would import only part of it)

    gc.freeze()  # or every full collection searches all that torch and the tests have imported


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not os.environ.get("RLBUF_SLOW_TESTS"):
        pytest.skip("slow: set RLBUF_SLOW_TESTS=1")
