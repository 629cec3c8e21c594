import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from command_line import AGENTS, metrics, rlbuf, sets, toy, train
from released_files import unpack

from rlbuf.training.saved.checkpoints import Checkpoint


def manifest(folder="run/checkpoint"):
    return json.loads(Path(folder, "manifest.json").read_text())


@pytest.mark.parametrize("agent", AGENTS)
def test_a_copied_checkpoint_repeats_the_returns_logged_at_its_step(agent):
    env = toy("Drift", offset=1000, action="choice" if agent == "dqn" else "box")
    train("eval={every: 20, margin: 0}", agent=agent, env=env).ok()
    logged = {line["step"]: line for line in metrics() if "eval/mean_return" in line}
    for name in ("checkpoint", "best"):
        shutil.copytree(f"run/{name}", f"copy of {name}")
    shutil.rmtree("run")
    best = max(logged, key=lambda step: (logged[step]["eval/validation_mean_return"], step))
    for name, step in (("checkpoint", 60), ("best", best)):
        result = rlbuf("eval", f"copy of {name}", "--json").json()
        assert (result["step"], result["mean_return"]) == (step, logged[step]["eval/mean_return"])
        assert result["mean_return"] != logged[step]["eval/validation_mean_return"]


def test_eval_takes_more_episodes_or_other_ones():
    own = train().json()["eval"]["returns"]
    more = rlbuf("eval", "run", "--episodes", "1e1", "--json").json()
    assert (more["episodes"], more["returns"][:2]) == (10, own)
    assert rlbuf("eval", "run", "--seed", 1, "--json").json()["returns"] != own


def test_eval_refuses_an_env_or_a_network_that_the_weights_do_not_fit():
    train().ok()
    assert "was trained on Box" in rlbuf("eval", "run", *sets("env.kwargs.action=choice")).error()
    assert "agent.hidden" in rlbuf("eval", "run", *sets("agent.hidden=9")).error()


def test_a_checkpoint_writes_only_new_rows_and_drops_the_segments_of_evicted_ones():
    train("buffer.capacity=25", "train.checkpoint_every=10").ok()
    segments = manifest()["segments"]
    assert [(s["first_id"], s["stop_id"]) for s in segments] == [(30, 40), (40, 50), (50, 60)]
    assert len(list(Path("run/checkpoint").iterdir())) == 3 + len(segments)


@pytest.mark.parametrize("stem", ["manifest", "weights", "state", "rows"])
@pytest.mark.parametrize("harm", ["altered", "cut short", "missing"])
def test_a_damaged_checkpoint_is_refused_by_name(stem, harm):
    train(options=["--stop-after", 30]).ok()
    (path,) = Path("run/checkpoint").glob(f"{stem}*")
    data = path.read_bytes()
    path.unlink()
    if harm != "missing":
        path.write_bytes(data[:-9] if harm == "cut short" else data.replace(b"1", b"2"))
    error = rlbuf("train", "--resume", "run").error()
    assert path.name in error or "Upgrade" in error


def test_a_newer_checkpoint_asks_for_an_upgrade():
    train().ok()
    Path("run/checkpoint/manifest.json").write_text(json.dumps(manifest() | {"format": 99}))
    assert "format 99" in rlbuf("eval", "run").error()


@pytest.mark.parametrize("command", [["eval"], ["train", "--resume"]])
def test_what_is_not_a_checkpoint_is_refused_with_a_pointer(command):
    train().ok()
    Path("empty").mkdir()
    for path, message in {
        "nowhere": "there is no checkpoint",
        "empty": "no manifest.json",
        "run/buffer.npz": "rlbuf inspect",
        "spec.yaml": "rlbuf train",
    }.items():
        assert message in rlbuf(*command, path).error()
    assert not list(Path("empty").iterdir())


def test_a_copy_of_an_old_checkpoint_has_todays_format_and_every_network():
    folder = unpack("0.1.0", "own_plain_torch") / "best"
    old = Checkpoint(folder)
    own = old.weights() | {"listed.0.weight": np.ones(2, np.float32)}
    with pytest.warns(UserWarning, match="no weights for listed"):
        old.weights_for(own)
    old.copy_to(folder, eval={"mean_return": 1.0})
    new = Checkpoint(folder)
    assert (manifest(folder)["format"], new.manifest["eval"]) == (2, {"mean_return": 1.0})
    assert new.source().values == old.source().values
    np.testing.assert_equal(new.weights_for(own), own)


def test_a_damaged_checkpoint_refuses_a_run_only_if_the_run_stands_for_it():
    score = train("eval.every=20").json()["eval"]
    shutil.copytree("run/best", "run/.peak")
    Path("run/.peak/manifest.json").write_text("damaged")
    assert rlbuf("eval", "run", "--json").json()["mean_return"] == score["mean_return"]
    Path("run/best/manifest.json").write_text("damaged")
    assert "best is damaged" in rlbuf("eval", "run").error()
