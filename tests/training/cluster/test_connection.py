"""Which addresses are used. The client is a stand-in, so no connection is ever tried."""

import json

import distributed
import pytest
from command_line import rlbuf, tiny_spec
from workplace import write


@pytest.fixture
def client(monkeypatch):
    class Client:
        status, asked, workers = "running", [], None

        def __init__(self, address=None, **options):
            self.asked.append(address)
            if self.workers is None:
                raise OSError("a stand-in")

        def nthreads(self):
            return dict.fromkeys(self.workers, 1)

        def close(self, timeout):
            pass

    monkeypatch.setattr(distributed, "Client", Client)
    return Client


@pytest.mark.parametrize("command", ["train", "compare", "sweep"])
@pytest.mark.parametrize(
    "address",
    ["tcp://192.0.2.1:8786", "head.invalid:8786", "ws://[2001:db8::1]:8786", "tcp://0.0.0.0:8786",
     ":8786", "tcp://127.0.0.1.invalid:8786", "scheduler.json"],
)  # fmt: skip
def test_an_address_off_loopback_needs_tls_or_trust(command, address, client):
    write("scheduler.json", json.dumps({"address": "tcp://192.0.2.1:8786"}))
    words = (command, tiny_spec(), "--cluster", address)
    assert "--trust-network" in rlbuf(*words).error() and not client.asked
    assert "a stand-in" in rlbuf(*words, "--trust-network").error()


@pytest.mark.parametrize(
    "address", ["tls://192.0.2.1:8786", "127.0.0.1:8786", "tcp://[::1]:8786", "localhost:8786"]
)
def test_loopback_and_tls_need_no_flag(address, client):
    assert "a stand-in" in rlbuf("train", tiny_spec(), "--cluster", address).error()
    assert client.asked == [address]


def test_the_workers_of_a_scheduler_on_loopback_are_held_to_the_same(client):
    client.workers = ["tcp://127.0.0.1:1", "tcp://192.0.2.1:1"]
    message = rlbuf("train", tiny_spec(), "--cluster", "127.0.0.1:8786").error()
    assert "the worker tcp://192.0.2.1:1" in message and "--trust-network" in message
