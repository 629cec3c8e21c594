import json
import re
from pathlib import Path

import pytest
import toy_envs
from command_line import (
    AGENTS,
    SAMPLERS,
    metrics,
    rlbuf,
    rlbuf_in_a_new_process,
    sets,
    tiny_spec,
    toy,
    train,
)
from workplace import write

from rlbuf.training.spec import examples

HOSTILE = "[red]:smile:[/oops]\x1b[2J"
SPELLED = r"[red]:smile:[/oops]\x1b[2J"


def test_a_run_reports_the_promised_keys_and_leaves_the_promised_files():
    result = train().json()
    assert {"run_dir", "steps", "updates", "seconds", "steps_per_second", "eval"} <= result.keys()
    assert {"episodes", "mean_return", "std_return", "returns"} <= result["eval"].keys()
    assert result["eval"].items() <= rlbuf("eval", "run", "--json").json().items()
    files = {path.name for path in Path(result["run_dir"]).iterdir()}
    assert files == {"spec.yaml", "metrics.jsonl", "checkpoint", "best", "buffer.npz"}


def test_the_commands_that_a_summary_suggests_work():
    out = rlbuf("train", tiny_spec(), "--stop-after", 30).ok().out
    commands = re.findall(r"(?m)^  rlbuf (.*)", out)
    assert [command.split()[0] for command in commands] == ["train", "eval", "inspect"]
    for command in commands:
        rlbuf(*command.split()).ok()


def test_no_line_of_a_result_ends_in_a_blank():
    spec = tiny_spec()
    for command in (["train", spec, "--out", "run"], ["eval", "run"], ["inspect", "run"], ["list"]):
        out = rlbuf(*command).ok().out
        assert out.endswith("\n") and " \n" not in out


def test_stdout_holds_one_json_object_whatever_the_users_code_prints():
    write("loud.py", "import atexit\nprint('hello')\natexit.register(print, 'goodbye')")
    spec = tiny_spec(env=toy("Faulty", fault="prints") | {"import": [toy_envs.__file__, "loud.py"]})
    reply = rlbuf_in_a_new_process("train", spec, "--json")
    assert reply.json()["steps"] == 60
    assert all(text in reply.err for text in ("hello", "from Python", "from C", "goodbye"))


def test_users_text_is_never_markup_or_a_terminal_escape():
    run = HOSTILE.replace("/", "")
    replies = [
        rlbuf("train", tiny_spec(), "--out", run, *sets(f"name={json.dumps(HOSTILE)}")),
        rlbuf("eval", run),
        rlbuf("inspect", run),
        rlbuf("train", write("bad.yaml", f"{json.dumps(HOSTILE)}: 1")),
        train(env=toy("Faulty", fault="raises")),
    ]
    assert [reply.status for reply in replies] == [0, 0, 0, 2, 1]
    for reply in replies:
        text = reply.out + reply.err
        assert "\x1b" not in text and r"\x1b[2J" in text and "oops]" in text
    assert SPELLED in replies[0].err


@pytest.mark.parametrize("columns", [40, 80, 120])
def test_the_live_display_fits_its_terminal(columns, monkeypatch):
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": str(columns)}.items():
        monkeypatch.setenv(name, value)
    err = train(f"name={json.dumps(HOSTILE)}").ok().err
    assert "\x1b[2J" not in err
    text = re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", err)
    assert max(len(line) for line in text.splitlines() if "Compiling" not in line) <= columns
    if columns >= 80:
        assert all(part in text for part in ("100%  60 / 60", "60 / 100 rows", "critic", SPELLED))


def test_a_run_is_replaced_only_when_asked():
    train().ok()
    before, notes = metrics(), write("run/notes.txt", "mine")
    assert "--overwrite" in train("seed=1").error() and metrics() == before
    train("train.steps=30", options=["--overwrite"]).ok()
    assert metrics()[-1]["step"] == 30 and notes.read_text() == "mine"


def test_files_that_are_not_a_run_are_never_replaced():
    assert "spec.yaml already exists" in train(out=".", options=["--overwrite"]).error()
    assert "is a file" in train(out="spec.yaml").error()
    assert "cannot write" in train(out="spec.yaml/run").error()


def test_runs_with_no_given_directory_each_get_their_own_under_runs():
    command = ("train", tiny_spec(), "--json", *sets("name=../my run"))
    folders = [rlbuf(*command).json()["run_dir"] for _ in range(2)]
    assert folders == ["runs/my-run-seed0", "runs/my-run-seed0-2"]


def test_init_prints_the_first_example_or_the_one_named():
    assert "name: pendulum-ddpg\n" in rlbuf("init").ok().out
    assert rlbuf("init", "cartpole-ppo", "--json").json()["agent"]["kind"] == "ppo"
    assert "Did you mean 'cartpole-ppo'?" in rlbuf("init", "cartpol-ppo").error()


def test_list_names_every_part_and_describes_each():
    listing = rlbuf("list", "--json").json()
    assert (listing["agents"], listing["samplers"]) == (
        [*AGENTS, "bc", "iql", "reinforce"],
        SAMPLERS,
    )
    assert listing["examples"] == list(examples.texts()) and "Pendulum-v1" in listing["envs"]
    for name in (*AGENTS, *SAMPLERS, *listing["views"]):
        part = rlbuf("list", name, "--json").json()
        assert part["summary"] and all(setting["description"] for setting in part["settings"])
        assert name in rlbuf("list", name).ok().out
    assert "Did you mean 'samplers'?" in rlbuf("list", "sampler").error()


def test_a_count_is_written_as_in_a_spec():
    train(options=["--stop-after", "3e1"]).ok()
    assert rlbuf("eval", "run", "--episodes", "1_0", "--json").json()["episodes"] == 10
    for text in ("0", "1.5", "many", "inf"):
        assert "--episodes must be a whole" in rlbuf("eval", "run", "--episodes", text).error()
