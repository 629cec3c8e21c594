"""No name, parameter, flag, setting, default or JSON key of a release is lost or changed."""

import os

import pytest
import yaml

from . import runs, surface

RELEASED = [yaml.safe_load((folder / "surface.yaml").read_text()) for folder in runs.RELEASES]
SLOW = ("printed_by_onnx_exports", "printed_by_studies")


@pytest.mark.parametrize("section", surface.SECTIONS)
def test_nothing_is_lost_or_changed(section):
    if section in SLOW and not os.environ.get("RLBUF_SLOW_TESTS"):
        pytest.skip("slow: set RLBUF_SLOW_TESTS=1")
    runs.write_inputs()
    today = surface.SECTIONS[section]()
    found = [line for release in RELEASED for line in surface.lacking(release[section], today)]
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    ("function", "is_compatible"),
    [
        (lambda a, b=1, *, c=2: 0, True),
        (lambda a=0, b=1, c=2, d=3, **more: 0, True),
        (lambda a, b=1: 0, False),
        (lambda z, b=1, *, c=2: 0, False),
        (lambda a, b=5, *, c=2: 0, False),
        (lambda a, b, *, c=2: 0, False),
        (lambda a, c=2, b=1: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, /, b=1, *, c=2: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
    ],
)
def test_parameters_may_only_grow(function, is_compatible):
    old, new = {"f()": ["a", "b=1", "*", "c=2"]}, {"f()": surface.parameters(function)}
    assert (not surface.lacking(old, new)) == is_compatible


def test_entries_may_only_be_added():
    old = {"gone": None, "default": 1, "keys (at least)": ["a", "b"]}
    assert surface.lacking(old, {"default": 2, "keys (at least)": ["b", "c"], "new": 0}) == [
        "gone is gone",
        "default was 1, and is now 2",
        "keys (at least) has lost a",
    ]
