import os

import pytest
from workplace import workplace  # noqa: F401

from rlbuf_cli.registry import entries


@pytest.fixture(autouse=True)
def forget_users_parts():
    yield
    entries.cache_clear()


@pytest.fixture(autouse=True)
def skip_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
