"""What a team does with a recommender from day to day."""

import numpy as np
import onnxruntime
import polars as pl
import pytest
from command_line import assert_same_run, metrics, rlbuf, sets
from workplace import write

from rlbuf.recsys.logs import synthetic
from rlbuf.recsys.serving.item_files import listed_items

ATTENTION = "agent.state_encoder=attention", "agent.dropout=0.2"


@pytest.fixture(autouse=True)
def log(workplace):
    table = pl.DataFrame(synthetic.generate(users=60, items=80, rows=1200))
    table.write_csv("log.csv")
    spec = """
        data: {path: log.csv, frame_size: 6, embedding_size: 8, split: leave_one_out}
        agent: {kind: bc, hidden: [8], batch_size: 96, lr: 1e-2}
        train: {updates: 12, device: cpu}
        eval: {every: 0}
    """
    write("spec.yaml", spec)
    return table


def train(*changes, out="run", options=()):
    return rlbuf("train", "spec.yaml", "--out", out, "--json", *sets(*changes), *options)


def recommend(*options, run="run"):
    return rlbuf("recommend", run, "--json", *options)


def test_the_groups_add_up_to_the_score_and_the_lead_is_over_the_best_baseline():
    result = train().json()["eval"]
    assert result["cases"] == 60
    for groups in (result["by_history"].values(), result["by_popularity"].values()):
        total = sum(group["cases"] * group["ndcg"] for group in groups)
        assert total == pytest.approx(60 * result["ndcg"])
    best, lead = max(own["ndcg"] for own in result["baselines"].values()), result["lead"]["ndcg"]
    assert lead["value"] == pytest.approx(result["ndcg"] - best)
    assert lead["interval"][0] < lead["value"] < lead["interval"][1]


def test_attention_learns_an_order_that_only_the_item_before_the_last_tells():
    rng = np.random.default_rng(0)
    items = (rng.integers(12, size=(150, 1, 2)) + np.arange(5)[:, None]) % 12 + [0, 12]
    columns = {"user": np.arange(150).repeat(10), "item": items.ravel()}
    pl.DataFrame(columns).write_csv("log.csv")
    sizes = "data.embedding_size=16", "agent.hidden=[32]", "agent.batch_size=192"
    result = train(ATTENTION[0], *sizes, "train.updates=150", "eval.k=1").json()["eval"]
    assert result["hit_rate"] > 0.9


@pytest.mark.parametrize("agent", ["bc", "td3", "reinforce"])
@pytest.mark.slow
def test_attention_resumes_exactly_with_priorities(agent):
    changes = *ATTENTION, f"agent.kind={agent}", "buffer.sampler=prioritized", "data.blend=1"
    train(*changes, out="whole").ok()
    train(*changes, options=["--stop-after", 7]).ok()
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("whole", "run")


def test_restore_best_ends_with_the_weights_that_validated_best():
    changes = "eval={every: 3, metric: loss}", "train.restore_best=true"
    result = train(*changes).json()["eval"]
    losses = [line["eval/validation_loss"] for line in metrics() if "eval/validation_loss" in line]
    assert np.argmin(losses) < len(losses) - 1
    assert result["loss"] == rlbuf("eval", "run/best", "--json").json()["loss"]


def test_blending_lifts_what_followed_the_item_and_needs_its_counts():
    rows = "ax", "ay", "bz", "bw"
    write("log.csv", "user,item\n" + "".join(f"{u},{i}\n" for u, i in rows))
    train("data.split=none", "data.blend=3", "agent.lr=0").ok()
    replies = (recommend("--history", "x", *own).json() for own in ([], sets("data.blend=0")))
    blended, plain = (dict(zip(own["items"], own["scores"], strict=True)) for own in replies)
    lifts = [blended[item] - plain[item] for item in "yzw"]
    assert lifts == pytest.approx([3 * np.log(10_001), 0, 0], abs=0.01)
    train("data.split=none", "data.blend=0", out="plain").ok()
    assert "network alone" in recommend("--history", "x", *sets("data.blend=1"), run="plain").err


@pytest.mark.parametrize(
    "changes",
    [
        (*ATTENTION, "data.blend=2", "data.repeats=false"),
        ("data.repeats=false",),
        (*ATTENTION, "data.repeats=true"),
    ],
)
@pytest.mark.slow
def test_lists_obey_allow_and_exclude_and_the_bundle_gives_the_same(log, changes):
    train(*changes).ok()
    past = log.filter(user=3).sort("time")
    seen, whole = set(map(str, past["item"])), recommend("--user", 3, "-k", 80).json()
    assert whole["scores"] == sorted(whole["scores"], reverse=True)
    assert bool(seen & set(whole["items"])) == ("data.repeats=true" in changes)
    allow, exclude = whole["items"][1::2], whole["items"][:4]
    write("allow.txt", "\n".join(allow))
    write("exclude.txt", "\n".join(exclude))
    found = recommend("--user", 3, "--allow", "allow.txt", "--exclude", "exclude.txt").json()
    assert (found["items"], found["scores"]) == (allow[2:12], whole["scores"][5:25:2])
    assert (
        "leave none"
        in recommend("--user", 3, "--allow", "allow.txt", "--exclude", "allow.txt").error()
    )

    rlbuf("export", "run", "--out", "bundle", "--scores").ok()
    texts = {"history": [list(map(str, past["item"]))], "allow": allow, "exclude": exclude}
    inputs = {name: np.array(own, object) for name, own in texts.items()}
    inputs["ratings"] = np.float32([past["rating"]])
    items, scores = onnxruntime.InferenceSession("bundle/model.onnx").run(None, inputs)
    assert items[0].tolist() == found["items"]
    assert scores[0] == pytest.approx(found["scores"], abs=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "3\n2\n",
        "3, 2\n",
        "3,70\n2,Up\n",
        ",item_id\n0,3\n1,2\n",
        "stock;movie;id\n1;Up;3\n1;It;2\n",
    ],
)
def test_a_list_of_items_may_be_one_line_or_any_column_of_a_table(text):
    flags = listed_items(write("allow.csv", text), {"1": 1, "2": 2, "3": 3})
    assert flags.nonzero()[0].tolist() == [2, 3]


def test_a_final_fit_runs_to_its_end_and_no_score_starts_from_it():
    final = train("data.split=none", "train={patience: 1, restore_best: true}")
    assert final.json()["updates"] == 12 and "train.patience has no effect" in final.err
    assert "afresh" in train("train.init_from=run", "train.updates=1", out="today").ok().err
    assert "afresh" not in train("train.init_from=today", "train.updates=1", out="next").ok().err


def test_an_item_with_no_rows_is_recommended_by_its_features():
    rows = [f"{u},{'ab'[u % 2]}{(u + n) % 9}" for u in range(40) for n in range(4)]
    write("log.csv", "\n".join(["user,item", *rows]))
    genres = [f"{kind}{n},{genre}" for kind, genre in ("ax", "by") for n in range(10)]
    write("items.csv", "\n".join(["item,genre", *genres]))
    train(*ATTENTION, "data.split=none", "data.item_features=items.csv").ok()
    items = recommend("--history", "a0,a1", "-k", 20).json()["items"]
    assert items.index("a9") < items.index("b9")
    assert {item[0] for item in recommend("--history", "b9", "-k", 3).json()["items"]} == {"b"}


def test_a_run_goes_on_from_yesterdays_with_new_users_and_items(log):
    train(*ATTENTION, "data.split=none", "data.blend=0").ok()
    news = log.head(30).with_columns(pl.col("user") + 1000, pl.col("item") % 3 + 1000)
    pl.concat([news, log], how="vertical_relaxed").write_csv("today.csv")
    changes = "data.path=today.csv", "train.init_from=run", "agent.lr=0", "data.blend=0"
    train(*ATTENTION, "data.split=none", *changes, out="today").ok()
    history = ",".join(map(str, log["item"][:3]))
    before, after = (
        recommend("--history", history, "-k", 100, run=run).json() for run in ("run", "today")
    )
    scores = dict(zip(after["items"], after["scores"], strict=True))
    assert [scores.pop(item) for item in before["items"]] == pytest.approx(
        before["scores"], abs=1e-5
    )
    assert scores.keys() == {"1000", "1001", "1002"}
