import csv
import shutil
import signal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from command_line import SAMPLERS, assert_same_run, metrics, rlbuf, sets, tiny_spec
from workplace import write

from rlbuf.recsys.logs import neighbours, prepared_log, ranking, synthetic
from rlbuf.recsys.logs.frames import from_columns
from rlbuf.recsys.networks import GRUEncoder
from rlbuf_cli import log_buffers
from rlbuf_cli.terminal import progress


@pytest.fixture(autouse=True)
def files(workplace):
    pl.DataFrame(synthetic.generate(users=60, items=200, rows=2000)).write_csv("log.csv")
    spec = """
        data: {path: log.csv, frame_size: 4, embedding_size: 8}
        agent: {kind: bc, hidden: [8], batch_size: 32, negatives: 64}
        train: {updates: 12, device: cpu}
        log: {every: 5}
    """
    write("spec.yaml", spec)


def train(*changes, out="run", options=()):
    return rlbuf("train", "spec.yaml", "--out", out, "--json", *sets(*changes), *options)


def recommend(*options):
    return rlbuf("recommend", "run", "--json", *options)


@pytest.mark.parametrize("encoder", ["flat", "gru"])
@pytest.mark.parametrize("agent", ["bc", "ddpg", "td3"])
@pytest.mark.slow
def test_training_lowers_the_validation_loss_and_beats_popularity(agent, encoder):
    changes = (
        f"agent={{kind: {agent}, state_encoder: {encoder}, hidden: [8], batch_size: 64, lr: 1e-2}}"
    )
    pl.DataFrame(synthetic.generate(users=300, items=200, rows=10_000)).write_csv("log.csv")
    result = train(
        changes, "train.updates=80", "eval.every=2", "data={max_history: 6, blend: 0}"
    ).json()["eval"]
    losses = [line["eval/validation_loss"] for line in metrics() if "eval/validation_loss" in line]
    assert losses[-1] < losses[0] - 0.1
    assert result["hit_rate"] > 1.5 * result["baselines"]["popular"]["hit_rate"]


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.slow
def test_any_sampler_applies_and_the_run_resumes_exactly(sampler):
    changes = (
        f"buffer={{sampler: {sampler}, n_step: 2}}",
        "agent={kind: td3, hidden: [8], batch_size: 8}",
    )
    train(*changes, out="whole").ok()
    train(*changes, options=["--stop-after", 7]).ok()
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("whole", "run")


def test_eval_repeats_the_runs_score_and_needs_the_same_log():
    trained = train().json()["eval"]
    assert {"k", "hit_rate", "ndcg", "liked", "coverage", "diversity"} <= trained.keys()
    assert trained["baselines"].keys() == {"popular", "item_knn", "recency_knn", "ease"}
    Path("log.csv").rename("moved.csv")
    assert "data.path" in rlbuf("eval", "run").error()
    assert (
        trained.items()
        <= rlbuf("eval", "run", "--json", *sets("data.path=moved.csv")).json().items()
    )
    assert "item-kNN" in rlbuf("eval", "run", *sets("data.path=moved.csv")).out
    write("log.csv", "user,item\n1,2\n1,3\n")
    assert "not what run/best was trained on" in rlbuf("eval", "run").error()


def test_the_recommendation_is_the_nearest_unseen_item_as_the_log_spelled_it():
    write("log.csv", "user,item\nann,10\nbob,20\nbob,10\nbob,0009000\n")
    write("vectors.csv", "item,x,y\n10,1,0\n20,-1,0\n0009000,0.8,0.6\n")
    train("data={split: none, embeddings: vectors.csv}", "agent.lr=0").ok()
    assert recommend("--user", "ann", "-k", 1).json()["items"] == ["0009000"]
    assert recommend("--history", "10").json()["items"] == ["0009000", "20"]


def test_a_history_needs_only_the_checkpoint_and_gives_what_the_user_gets():
    train("data.repeats=false").ok()
    rows = pl.read_csv("log.csv").filter(user=3).sort("time")
    expected = recommend("--user", 3).json()["items"]
    assert len(expected) == 10 and not set(expected) & set(map(str, rows["item"]))
    shutil.copytree("run/best", "copy")
    Path("log.csv").unlink()
    entries = [f"{item}:{rating}" for item, rating in rows["item", "rating"].rows()]
    rows["item", "rating"].write_csv("past.csv", include_header=False)
    Path("wide.csv").write_text(Path("past.csv").read_text(), "utf-16-le")
    files = [("--history-file", name) for name in ("past.csv", "wide.csv")]
    for option in (("--history", ",".join(entries)), *files):
        assert rlbuf("recommend", "copy", "--json", *option).json()["items"] == expected


def test_unknown_items_are_named_and_an_empty_history_gets_the_popular_ones():
    write(
        "log.csv",
        "user,item\n" + "".join(f"{u},{i}\n" for u, i in ("ax", "ay", "by", "bz", "cy", "cz")),
    )
    train("data.split=none").ok()
    reply = recommend("--history", "nothing,q:5")
    assert reply.json()["items"] == recommend("--history", "").json()["items"] == list("yzx")
    assert "nothing, q:5" in reply.err


def test_everyones_lists_go_to_a_csv_in_which_text_stays_text():
    write("log.csv", "user,item\n=ann,x\nbob,x\nbob,y\n")
    write("titles.csv", "item,year,title\ny,1999,=HYPERLINK(1) [red]\n")
    train("data.split=none").ok()
    for _ in range(2):
        recommend("--all", "--out", "all.csv", "--titles", "titles.csv", "--marked-ids").ok()
    with open("all.csv", newline="") as file:
        assert list(csv.reader(file))[1:] == [["'=ann", "1", "y", "'=HYPERLINK(1) [red]"]]
    assert "[red]" in rlbuf("recommend", "run", "--history", "x", "--titles", "titles.csv").out
    assert "already exists" in recommend("--all", "--out", "log.csv").error()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "exactly one of"),
        (["--all"], "--out"),
        (["--user", "zed"], "no user 'zed'"),
        (["--history", "1:good"], "not a number"),
        (["--history", "1:500"], "outside the log's 1 to 5"),
        (["--history-file", "log.csv"], "one ID or ID,RATING a line"),
        (["--history", "1", "--titles", "other.csv"], "has no item's id"),
        (["--user", "a", "--set", "data.path=other.csv"], "none of the policy's items"),
    ],
)
def test_a_bad_request_is_refused(options, cause):
    write("other.csv", "user,item\na,x\na,y\n")
    train().ok()
    assert cause in recommend(*options).error()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("agent=ppo", "simulator"),
        ("agent=sac", "Choose from: ddpg, td3, bc"),
        ("agent.state_encoder=lstm", "no encoder 'lstm'"),
        ("data.path=absent.csv", "absent.csv"),
        ("data.reward={watch: 1}", "watch"),
        ("data.positive={rating: 6}", "no training row counts as positive"),
        ("data.min_history=999", "data.min_history"),
        ("data.frame=3", "Did you mean 'frame_size'"),
        ("buffer.capacity=10", "would drop"),
        ("buffer.view=frame_stack", "does not apply to a log"),
        ("eval.metric=mean_return", "hit_rate or ndcg"),
    ],
)
def test_what_cannot_work_on_a_log_is_refused_before_any_work(change, cause):
    assert cause in train(change).error()
    assert not Path("run").exists()


def test_cases_that_no_scorer_can_hit_are_counted():
    rows = "".join(f"a,{item},{1_600_000_000 + at}\n" for at, item in enumerate("wxyzwxyzw?"))
    write("log.csv", "user,item,time\n" + rows)
    result = train("data={split: time, held_out: 0.2}").json()["eval"]
    assert [result[key] for key in ("cases", "repeat_cases", "unknown_item_cases")] == [2, 1, 1]


def test_a_log_that_is_left_sorted_by_item_gets_a_warning_in_inspect_and_beside_every_score():
    assert train(out="timed").json()["eval"]["findings"] == []
    pl.read_csv("log.csv").drop("time").sort("user", "item").write_csv("log.csv")
    as_is = sets("data.as_is=true")
    reports = [rlbuf("inspect", "log.csv", "--json", *as_is).json(), train(as_is[1]).json()["eval"]]
    for report in (*reports, rlbuf("eval", "run", "--json").json()):
        assert "sorted_by_item" in [finding["code"] for finding in report["findings"]]
    for command in ("inspect", "log.csv", *as_is), ("eval", "run"), ("train", "spec.yaml", *as_is):
        assert "inflate" in rlbuf(*command).ok().out


def test_unused_rows_of_embeddings_are_reported_and_again_from_the_cache():
    write("log.csv", "user,item,time\n" + "".join(f"a,{x},{t}\n" for t, x in enumerate("xyxyxz")))
    write("vectors.csv", "item,a,b\nx,1,0\ny,0,1\nz,1,1\np,2,1\nq,1,2\n")
    for out in ("run", "again"):
        said = train("data={split: time, embeddings: vectors.csv}", out=out).ok().err
        assert "3 of the 5 rows of data.embeddings are not used" in said
        assert "'z', have no training row" in said


def test_a_signal_stops_the_item_knn_baseline_and_the_run_resumes_to_the_same_score(monkeypatch):
    monkeypatch.setattr(ranking, "_SCORES_AT_ONCE", 5000)
    expected, walks = train(out="whole").json()["eval"], []
    walk = neighbours._add_similarities

    def interrupted(*arguments):
        walks.append(walk(*arguments))
        signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(neighbours, "_add_similarities", interrupted)
        assert (train().status, len(walks)) == (128 + signal.SIGTERM, 1)
    assert rlbuf("train", "--resume", "run", "--json").json()["eval"] == expected


def test_train_and_eval_show_the_progress_of_every_phase(monkeypatch):
    monkeypatch.setattr(progress, "TASK_LINE_SECONDS", 0)
    for reply in train("data.cache=false"), rlbuf("eval", "run"):
        shown = {line.partition(":")[0] for line in reply.ok().err.splitlines()}
        assert {"reading the log", "fitting embeddings", "ranking", "ranking by item_knn"} <= shown


def test_eval_refuses_a_log_that_now_reads_with_other_items(monkeypatch):
    train("data.cache=false").ok()
    fewer = from_columns(pl.read_csv("log.csv").filter(pl.col("item") > 9))
    monkeypatch.setattr(prepared_log, "read", lambda *arguments: fewer)
    assert "other items" in rlbuf("eval", "run").error()


def test_how_to_read_the_log_can_be_set_on_the_command_line():
    write("log.csv", "user::item::rating::time\na::x::1,5::02/01/2024\na::y::4::01/02/2024\n")
    reading = ("data.separator=::", "data.decimal=,", "data.date_format=%m/%d/%Y")
    assert rlbuf("inspect", "log.csv", "--json", *sets(*reading)).json()["mean_rating"] == 2.75
    train("data.split=none", *reading).ok()
    with np.load("run/buffer.npz") as file:
        assert (file["obs/item"].tolist(), file["action"].tolist()) == ([2], [1])


def test_the_cache_is_keyed_by_the_files_content_and_the_settings(monkeypatch):
    reads = []
    read = prepared_log.read
    monkeypatch.setattr(
        prepared_log, "read", lambda *arguments: reads.append(1) or read(*arguments)
    )

    def reads_the_log(path="log.csv", **settings):
        reads.clear()
        log_buffers(path, **{"cache": "kept", "embedding_size": 4} | settings)
        return bool(reads)

    assert [reads_the_log(), reads_the_log(), reads_the_log(cache=False)] == [True, False, True]
    shutil.copy("log.csv", "copy.csv")
    assert [reads_the_log("copy.csv"), reads_the_log(seed=1)] == [False, True]
    for cached in Path("kept").iterdir():
        cached.write_bytes(cached.read_bytes()[:500])
    assert [reads_the_log(), reads_the_log()] == [True, False]
    with open("log.csv", "a") as file:
        file.write("1,1,1,1600000000\n")
    assert reads_the_log()


def test_a_users_own_step_and_state_encoder_are_used():
    parts = """
        import polars as pl
        from rlbuf.agents import StateEncoder
        from rlbuf_cli import register

        @register("even_items")
        def even_items(log):
            return log.filter(pl.col("item").cast(int) % 2 == 0)

        @register("newest")
        class Newest(StateEncoder):
            def __init__(self, length, width):
                super().__init__(length, width)
                self.size = width

            def forward(self, embeddings, ratings, mask):
                return embeddings[:, -1]
    """
    write("parts.py", parts)
    train("env.import=parts.py", "data.prepare=even_items", "agent.state_encoder=newest").ok()
    edited = Path("parts.py").read_text().replace("% 2 == 0)", '% 2 == 0, pl.col("user") != "9")')
    write("edited.py", edited)
    assert "preparation step" in rlbuf("eval", "run", *sets("env.import=edited.py")).error()
    write("again.py", Path("parts.py").read_text())
    rlbuf("eval", "run", *sets("env.import=again.py")).ok()
    assert "--trust" in recommend("--user", 1).error()
    assert {int(item) % 2 for item in recommend("--user", 1, "--trust").json()["items"]} == {0}


def test_what_a_users_step_gave_is_never_taken_from_the_cache():
    step = """
        import polars as pl
        from rlbuf.training import register

        @register("unbanned")
        def unbanned(log):
            return log.filter(pl.col("item").cast(int) > int(open("banned.txt").read()))
    """
    write("step.py", step)
    rows = []
    for banned in ("0", "50"):
        write("banned.txt", banned)
        train("env.import=step.py", "data.prepare=unbanned", out=banned).ok()
        rows.append(metrics(banned)[0]["buffer/rows"])
    assert rows[1] < rows[0]


def test_held_out_batches_can_be_drawn_from_python():
    buffers = log_buffers("log.csv", frame_size=5, embedding_size=6)
    users = {name: set(buffer.steps().stream) for name, buffer in buffers.items()}
    assert users.keys() == {"train", "validation", "test"} and all(users.values())
    assert sum(map(len, users.values())) == 60
    batch = buffers["test"].sample(7)
    assert (batch.obs["embeddings"].shape, batch.action.shape) == ((7, 5, 6), (7, 6))


def test_padding_makes_no_difference_to_the_gru():
    encoder, steps = GRUEncoder(5, 3), torch.randn(1, 2, 4)
    padded = torch.cat([torch.zeros(2, 3, 4), torch.cat([steps, 0 * steps])], 1)
    states = encoder(padded[..., :3], padded[..., 3], padded[..., 0] != 0)
    torch.testing.assert_close(states[0], encoder.gru(steps[0])[0][-1])
    np.testing.assert_array_equal(states[1].detach(), 0)


def test_only_a_run_on_a_log_states_the_settings_of_a_logs_networks():
    rlbuf("train", tiny_spec(), "--out", "env").ok()
    changes = sets("data=synthetic", "train.updates=1", "data.split=none", "data.embedding_size=4")
    rlbuf("train", write("log.yaml", "agent: ddpg"), "--out", "log", *changes).ok()
    for name in ("state_encoder", "dropout", "negatives"):
        assert name in Path("log/spec.yaml").read_text()
        assert name not in Path("env/spec.yaml").read_text()
