import contextlib
import random
from pathlib import Path

import pytest
from workplace import write

from rlbuf.training import InputError
from rlbuf.training.run.resolve import resolve
from rlbuf.training.spec import examples, yaml_text
from rlbuf.training.spec.source import SpecSource

LEAST = "env: Pendulum-v1\nagent: ddpg\n"


def read(text, *assignments, name=None):
    Path("a.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    draft = SpecSource.open("a.yaml", name)
    draft.override(assignments)
    return resolve(draft).to_dict()


@pytest.mark.parametrize("steps", ["1e5", "100_000", "1.0E+5", "100000"])
def test_numbers_mean_the_same_in_a_file_in_set_and_once_saved(steps):
    spec = read(f"env: Pendulum-v1\nagent: {{kind: ddpg, lr: 1e-3}}\nbuffer: {{capacity: {steps}}}")
    assert spec == read(LEAST, "agent.lr=1e-3", f"buffer.capacity={steps}")
    assert spec == read(yaml_text.dump(spec))
    assert repr((spec["agent"]["lr"], spec["buffer"]["capacity"])) == "(0.001, 100000)"


def test_text_that_looks_like_something_else_survives_saving():
    texts = ["1e-3", "no", "010", "1:30", "null", "", " a ", "2024-13-45", "é\xa0\n", "\x1b", "#"]
    values = {"texts": texts, "numbers": [1e-8, 1e20, -0.5, 10**30], "keys": {0: 1, "0": 2}}
    assert yaml_text.parse(yaml_text.dump(values), "")[0].value == values
    plain = yaml_text.parse("[no, 010, 1:30, 2024-13-45, -.5]", "")[0].value
    assert plain == ["no", "010", "1:30", "2024-13-45", -0.5]


@pytest.mark.parametrize(
    "data",
    [
        LEAST.encode("utf-8-sig"),
        LEAST.encode("utf-16"),
        LEAST.encode("utf-32"),
        LEAST.replace("\n", "\t\r\n"),
        LEAST.replace(" ", "\xa0"),
        f"---\n{LEAST}train:\n---\n",
        '{"env": {"id": "Pendulum"}, "agent": {"kind": "ddpg"}}',
        "<<: {env: Pendulum-v1, agent: ppo}\nagent: ddpg",
    ],
)
def test_other_spellings_of_a_spec_read_alike(data):
    assert read(data) == read(LEAST)


def test_a_spec_in_windows_1252_is_read_with_a_note_and_other_bytes_are_refused():
    with pytest.warns(UserWarning, match="Windows-1252"):
        assert read(f"name: café\n{LEAST}".encode("cp1252"))["name"] == "café"
    with pytest.raises(InputError, match="not text"):
        read(bytes(range(256)))


def test_name_picks_a_document_and_the_first_is_the_default():
    text = f"name: a\n{LEAST}---\nname: b\nseed: 2\n{LEAST}"
    assert (read(text)["seed"], read(text, name="b")["seed"]) == (0, 2)
    with pytest.raises(InputError, match="no spec named 'c'.*a, b"):
        read(text, name="c")


def test_an_example_is_blamed_by_its_name():
    assert SpecSource.open("cartpole-dqn").origin(("agent", "lr")) == "example cartpole-dqn"


def test_a_file_wins_over_the_example_of_its_name():
    assert SpecSource.open("cartpole-ppo").get("agent", "kind") == "ppo"
    assert SpecSource.open(write("cartpole-ppo", LEAST)).get("agent", "kind") == "ddpg"


def test_changing_a_kind_replaces_its_mapping_wherever_the_option_stands():
    text = "env: Pendulum-v1\nagent: {kind: ddpg, lr: 0.5}"
    agent = read(text, "agent.gamma=0.5", "agent.kind=sac")["agent"]
    assert agent == read(LEAST, "agent={gamma: 0.5, kind: sac}")["agent"] and agent["lr"] != 0.5
    assert read(text, "agent=ddpg")["agent"]["lr"] == 0.5


def test_null_on_the_command_line_restores_a_default():
    text = "env: Pendulum-v1\nagent: {kind: ddpg, hidden: [3]}\ntrain: {steps: 5}"
    assert read(text, "agent.hidden=null", "train.steps=null") == read(LEAST)


@pytest.mark.parametrize("agent", ["ddpg", "td7"])
def test_only_the_papers_lap_makes_huber_the_default_loss(agent):
    agent, papers = f"agent={agent}", "buffer.sampler={kind: lap, correct: false}"
    assert read(LEAST, agent, "buffer.sampler=lap")["agent"]["loss"] == "mse"
    assert read(LEAST, agent, papers)["agent"]["loss"] == "huber"
    assert read(LEAST, agent, papers, "agent.loss=mse")["agent"]["loss"] == "mse"


def test_mangled_text_is_read_or_refused_and_never_crashes():
    rng, texts = random.Random(0), list(examples.texts().values())
    pieces = [
        *"{}[]:,-#&*!|>'\"%@?\n\t \0\x85",
        "---\n",
        "<<: ",
        "&a ",
        "*a",
        "!!int ",
        "\\U",
        "9" * 400,
    ]
    for _ in range(600):
        text = rng.choice(texts)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 0, 1, 5]) :]
        with contextlib.suppress(InputError):
            read(text)


def test_any_value_in_any_setting_is_read_or_refused_and_never_crashes():
    def keys(value, key):
        for name, part in value.items() if isinstance(value, dict) else ():
            yield f"{key}{name}"
            yield from keys(part, f"{key}{name}.")

    values = [
        "", "true", "-1", "0", "1.5", "1e400", ".nan", "9" * 90, "x", "''", "':'", '"\\0"',
        '"\\ud800"',
        "[]", "[[1]]", "[x, null]", "{}", "{1: 2}", "{kind: [x]}", "[{kind: 1}]", "[{kind: ':'}]",
    ]  # fmt: skip
    text = LEAST + "buffer: {sampler: pser, view: frame_stack}"
    for key in keys(read(text), ""):
        for value in values:
            with contextlib.suppress(InputError):
                spec = read(text, f"{key}={value}")
                assert yaml_text.dump(spec).encode()
