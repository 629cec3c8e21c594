import os

import pytest
from workplace import workplace  # noqa: F401


@pytest.fixture(autouse=True)
def skip_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
