import csv
import json
import shutil
from pathlib import Path

import pytest
from command_line import assert_same_run, rlbuf, rlbuf_in_a_new_process, sets, train
from studies import check_here, project
from workplace import write

FRAIL = """
    import gymnasium as gym, numpy as np, pathlib

    class Frail(gym.Env):
        observation_space = action_space = gym.spaces.Box(-1, 1, (1,))
        def __init__(self, pay):
            self.pay, self.steps = pay, 0
        def reset(self, seed=None, options=None):
            return np.zeros(1, "f"), {}
        def step(self, action):
            self.steps += 1
            assert self.steps < 5 or not pathlib.Path("fails.txt").read_text()
            return np.zeros(1, "f"), self.pay, True, False, {}
"""


def compare(*options):
    return rlbuf("compare", "walk.yaml", "--out", "study", "--json", *options)


def table(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_scores_are_those_of_plain_runs_and_are_reused_until_the_code_changes(monkeypatch):
    project()
    options = ("--vary", "env.kwargs.bonus=0,100", "--seeds", 2, "--jobs", 2)
    first = compare(*options).json()
    low, high = first["variants"]
    assert (low["name"], high["name"]) == ("env.kwargs.bonus=0", "env.kwargs.bonus=100")
    assert (high["beats_first"], high["verdict"]) == (1, "within noise")  # as 2 seeds must be
    assert 600 < high["auc"] - low["auc"] < 800 and Path("study/curves.png").stat().st_size
    assert [float(row["score"]) for row in table("study/runs.csv")] == low["scores"] + high[
        "scores"
    ]
    alone = rlbuf("train", "walk.yaml", "--seed", 1, "--out", "alone", "--json").json()
    assert alone["eval"]["mean_return"] == low["scores"][1]

    check_here(monkeypatch)
    assert Path("alone/spec.yaml").read_text().count("share: 0.05") == 1
    assert Path(low["runs"][1], "spec.yaml").read_text().count("share: 0.05") == 1
    again = compare(*options).json()
    assert (again["reused"], again["variants"]) == (4, first["variants"])
    assert rlbuf("report", "study", "--json").json()["variants"] == first["variants"]
    assert compare("--seeds", 1, *sets("env.kwargs.bonus=0")).json()["reused"] == 1
    write("helper.py", "PAY = 0.0\n")
    reply = compare("--vary", "env.kwargs.bonus=0", "--seeds", 1)
    changed = reply.json()
    assert "as helper.py has changed" in reply.err
    assert (changed["reused"], changed["variants"][0]["scores"]) == (0, [0])
    assert Path(low["runs"][0], "buffer.npz").exists()


@pytest.mark.slow
def test_a_failed_run_is_reported_and_text_stays_text(monkeypatch):
    check_here(monkeypatch)
    project()
    reply = rlbuf(
        "compare", "walk.yaml", "--seeds", 1, "--out", "study",
        "--vary", "env.kwargs={},{fails: true}", *sets("name='=[b]$x$'"),
    )  # fmt: skip
    assert reply.status == 1 and "[red]boom" in reply.out and "0 of 1" in reply.out
    whole, failed = table("study/summary.csv")
    assert (whole["runs"], failed["failed"], failed["iqm"]) == ("1", "1", "")
    reply = rlbuf("report", *Path("study").glob("*/seed-0"), "--json")
    assert (
        reply.status == 1 and sum(len(v["scores"]) for v in json.loads(reply.out)["variants"]) == 1
    )
    assert "=[b]$x$" in rlbuf("report", table("study/runs.csv")[0]["run"]).ok().out
    assert table("runs/report/summary.csv")[0]["variant"] == "'=[b]$x$"


@pytest.mark.slow
def test_a_killed_comparison_goes_on_from_its_checkpoints(tmp_path, monkeypatch):
    check_here(monkeypatch)
    project()
    write("trap.armed", "")
    options = ("--seeds", 1, *sets(f"env.kwargs.trap={tmp_path / 'trap'}"))
    assert rlbuf_in_a_new_process("compare", "walk.yaml", "--out", "study", *options).status == -9
    reply = rlbuf("report", "study")
    assert reply.status == 1 and "unfinished, at step 4" in reply.out
    (run,) = compare(*options).json()["variants"][0]["runs"]
    rlbuf("train", "walk.yaml", "--out", "alone").ok()
    assert_same_run(run, "alone")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--vary", "agent.lr=1e-3,-1"], "at least 0, not -1. (In agent.lr=-1.)"),
        (["--vary", "agent=ddpg,dqn"], "dqn needs discrete actions"),
        (["--vary", "agent.lr"], "--vary takes KEY=A,B"),
        (["--vary", "agent.lr=[1"], "not valid YAML"),
        (["--vary", "seed=1,2"], "--seeds N"),
        (["--vary", "agent.lr=1,2", "--set", "agent.lr=3"], "given twice"),
        (["--seeds", 0], "--seeds must be"),
        (["walk.yaml", "--name", "walk"], "several files"),
    ],
)
def test_bad_input_is_refused_before_any_run(options, cause, monkeypatch):
    if "(In " not in cause:
        check_here(monkeypatch)
    project()
    assert cause in compare(*options).error()
    assert not Path("study").exists()


def test_a_report_groups_runs_by_their_settings():
    for seed in range(4):
        for pay in (0, 9):
            train(f"seed={seed}", f"env.kwargs.pay={{0: {pay}}}", out=f"all/{pay}-{seed}").ok()
    plain, paid = rlbuf("report", "all", "--json").json()["variants"]
    assert (plain["name"], plain["seeds"]) == ("env.kwargs.pay.0=0", [0, 1, 2, 3])
    assert (paid["verdict"], paid["p_value"]) == ("better", pytest.approx(2 / 70))
    assert "pay.0=0 is worse than" in rlbuf("report", *Path("all").glob("9-*"), "all").ok().out
    shutil.copytree("all/0-0", "copy")
    assert "not two samples" in rlbuf("report", "all", "copy").error()
    assert "not a run directory" in rlbuf("report", "nothing").error()


def test_a_failed_run_ranks_below_every_score():
    write("frail.py", FRAIL)

    def run(seed, pay, fails=False):
        write("fails.txt", "yes" * fails)
        env = {"entry_point": "frail.py:Frail", "kwargs": {"pay": pay}}
        reply = train(f"seed={seed}", "train.steps=8", env=env, out=f"all/{pay}-{seed}")
        assert reply.status == fails

    def report(*pays):
        runs = (run for pay in pays for run in sorted(Path("all").glob(f"{pay}-*")))
        return json.loads(rlbuf("report", *runs, "--json").out)["variants"]

    for seed in range(8):
        run(seed, 1)
        run(seed, 2, fails=seed < 5)
    steady, frail = report(1, 2)
    assert (steady["iqm"], frail["scores"]) == (1, [2, 2, 2])
    assert (frail["verdict"], frail["beats_first"], frail["iqm"]) == ("within noise", 3 / 8, None)
    assert report(2, 1)[1]["verdict"] == "within noise"

    for seed in range(4):
        shutil.rmtree(f"all/2-{seed}")
    assert report(1, 2)[1]["interval"] == [2, 2]  # the one failure is the lowest quarter
    Path("all/2-4/buffer-at-failure.npz").unlink()  # as if it had been killed
    assert report(1, 2)[1]["verdict"] is None


@pytest.mark.parametrize("rule", ["train.stop_at=-1e9", "train.patience=1"])
def test_a_run_that_stopped_early_has_its_score(rule):
    result = train(rule, "eval.every=10", "agent.lr=0", out="all/0").json()
    (variant,) = rlbuf("report", "all", "--json").json()["variants"]
    assert result["steps"] < 60 and variant["scores"] == [result["eval"]["mean_return"]]


def test_runs_on_other_data_are_other_variants_and_one_evaluation_is_no_curve():
    for seed in range(2):
        train(f"seed={seed}", out=f"source-{seed}").ok()
        train(f"data=source-{seed}/buffer.npz", "train.updates=4", out=f"all/{seed}").ok()
    found = rlbuf("report", "all", "--json").json()["variants"]
    assert [(len(variant["scores"]), variant["auc"]) for variant in found] == [(1, None)] * 2


def contents(run):
    files = (file for file in Path(run).rglob("*") if file.is_file())
    return {file: file.read_bytes() for file in files if file.name != "failure.txt"}


@pytest.mark.parametrize("change", ["package", "demonstrations", "workers", "record"])
@pytest.mark.slow
def test_a_run_is_trained_again_beside_the_old_if_what_it_came_from_changed(change, monkeypatch):
    check_here(monkeypatch)
    project()
    write("helper.py", "from physics import PAY")
    write("site/physics/__init__.py", "PAY = 1")
    monkeypatch.syspath_prepend(Path("site").absolute())
    options = ["--seeds", 1]
    if change == "demonstrations":
        rlbuf("train", "walk.yaml", "--out", "shown").ok()
        options += sets("buffer.demonstrations=shown/buffer.npz")
    if change == "workers":  # whose processes alone import the env
        write("named.py", "import gymnasium\ngymnasium.register('MineLate-v0', 'walk:Walk')")
        options += sets("env={id: MineLate-v0, import: named.py, workers: 1}", "eval.max_steps=7")
    (run,) = compare(*options).json()["variants"][0]["runs"]
    before = contents(run)
    assert compare(*options).json()["reused"] == 1
    if change == "demonstrations":
        rlbuf("train", "walk.yaml", "--seed", 1, "--out", "shown", "--overwrite").ok()
    elif change == "record":
        del before[Path(run, "code.json")]
        Path(run, "code.json").unlink()
    else:
        write("site/physics/__init__.py", "PAY = 0.0")
    after = compare(*options).json()
    assert after["reused"] == 0 and contents(run) == before
    assert (after["variants"][0]["scores"] == [0]) == (change in ("package", "workers"))


@pytest.mark.slow
def test_equal_specs_in_two_projects_do_not_share_runs(monkeypatch):
    for name, pay in (("a", 0), ("b", 1)):
        Path(name).mkdir()
        with monkeypatch.context() as patch:
            patch.chdir(name)
            project()
            write("helper.py", f"PAY = {pay}")
    for specs, reused in ((["a/walk.yaml", "b/walk.yaml"], 0), (["b/walk.yaml", "a/walk.yaml"], 2)):
        found = rlbuf("compare", *specs, "--seeds", 1, "--json").json()
        scores = {variant["name"]: variant["scores"][0] for variant in found["variants"]}
        assert scores["b/walk.yaml"] < scores["a/walk.yaml"] == 0 and found["reused"] == reused


@pytest.mark.slow
def test_a_run_that_cannot_be_resumed_is_kept_and_one_with_no_checkpoint_starts_again(monkeypatch):
    check_here(monkeypatch)
    project()
    folder = Path(compare("--seeds", 1).json()["variants"][0]["runs"][0]).parent
    rlbuf("train", "walk.yaml", "--seed", 1, "--stop-after", 50, "--out", folder / "seed-1").ok()
    next(folder.glob("seed-1/checkpoint/state-*")).write_text("damaged")
    for name in ("output.log", "code.json"):
        shutil.copy(folder / "seed-0" / name, folder / "seed-1")
    shutil.copytree(folder / "seed-0", folder / "seed-2")
    (folder / "seed-2/checkpoint/manifest.json").unlink()
    write(folder / "seed-3/metrics.jsonl", "")
    before = [contents(folder / f"seed-{seed}") for seed in (1, 2)]

    reply = compare("--seeds", 4)
    (variant,) = json.loads(reply.out)["variants"]
    assert (reply.status, variant["seeds"]) == (1, [0, 3])
    assert before == [contents(folder / f"seed-{seed}") for seed in (1, 2)]
    for failed, cause in zip(variant["failed"], ("its checksum", "no manifest.json"), strict=True):
        assert cause in failed["error"] and f"delete {failed['run']}" in failed["error"]
