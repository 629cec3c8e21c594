"""What a log gives with no settings."""

import signal
from pathlib import Path

import numpy as np
import onnx
import polars as pl
import pytest
import torch
from command_line import assert_same_run, rlbuf, sets
from workplace import write

from rlbuf.recsys import fits
from rlbuf.recsys.blends.choosing import fitted_weights
from rlbuf.recsys.logs import synthetic

pytestmark = pytest.mark.usefixtures("workplace")
QUICK = "train.updates=20", "data.embedding_size=8", "data.max_history=10"


def save(histories, path="log.csv", **columns):
    """Each user's rows are a day apart, and users begin within one day."""
    rows = [
        (f"user{user}", f"i{item}", 1_700_000_000 + 86_400 * step + user)
        for user, items in enumerate(histories)
        for step, item in enumerate(items)
    ]
    table = pl.DataFrame(rows, ["user", "item", "time"], orient="row").with_columns(**columns)
    table.write_csv(path)
    return table


def random_items(users, rows, items, seed=0):
    rng = np.random.default_rng(seed)
    return [list(rng.choice(items, rows, replace=False)) for _ in range(users)]


def train(*changes, log="log.csv", out="run"):
    return rlbuf("train", log, "--out", out, "--json", *sets(*QUICK, *changes)).json()["eval"]


def lists(k, run="run"):
    rlbuf("recommend", run, "--all", "--out", f"{run}.parquet", "-k", k).ok()
    return pl.read_parquet(f"{run}.parquet")


def test_data_alone_is_a_whole_spec_and_the_report_says_what_was_chosen():
    pl.DataFrame(synthetic.generate(users=60, items=200, rows=900)).write_csv("log.csv")
    shown = rlbuf("train", write("spec.yaml", "data: log.csv"), "--out", "run").ok().out
    assert "chosen" in shown and "its network" in shown
    assert "state_encoder: attention" in Path("run/spec.yaml").read_text()
    score = rlbuf("eval", "run", "--json").json()
    alone = rlbuf("eval", "run", "--json", *sets("data.blend=0")).json()
    assert score["network"]["ndcg"] == alone["ndcg"] != score["ndcg"]
    assert "kind: auto" in rlbuf("init", "--data", "log.csv").ok().out


@pytest.mark.parametrize(
    ("column", "bad", "good"),
    [
        ("rating", 1, [3, 4, 5]), ("rating", 1, [3, 4, 5] * 99 + [99]), ("rating", 1, [2]),
        ("rating", 1, [1, 2, 2, 3, 4, 5]), ("rating", 1, [0] * 9 + [6, 7, 8, 9, 10]),
        ("label", 0, [1]), ("liked", False, [True]), ("thumbs", "down", ["up"]), ("vote", -1, [1]),
        ("event", "remove_from_cart", ["view", "buy"]), ("event", "not_purchased", ["purchased"]),
    ],
)  # fmt: skip
def test_an_item_that_nearly_everyone_disliked_is_in_nobodys_top_three(column, bad, good):
    histories = random_items(200, 8, 60)
    for user, items in enumerate(histories[10:]):
        items.insert(user % 8, "bad")
    liked = pl.Series(np.random.default_rng(0).choice(good, sum(map(len, histories))))
    save(histories, **{column: pl.when(item="ibad").then(pl.lit(bad)).otherwise(liked)})
    train()
    assert "ibad" not in lists(3)["item"]


def test_a_later_low_rating_takes_an_earlier_high_one_back():
    histories = random_items(200, 8, 60)
    histories[10:] = [["bad", *own, "bad"] for own in histories[10:]]
    is_last = pl.col("time") == pl.col("time").max().over("user")
    save(histories, rating=pl.when(is_last).then(1).otherwise(5))
    train("agent=bc")
    assert "ibad" not in lists(3)["item"]


def test_staples_are_recommended_again():
    rng, staples = np.random.default_rng(0), random_items(150, 5, 300)
    save([np.where(rng.random(30) < 0.85, rng.choice(own, 30), rng.integers(300, size=30))
          for own in staples])  # fmt: skip
    score = train()
    assert score["ndcg"] > 0.95 * max(own["ndcg"] for own in score["baselines"].values())
    found = [int(i[1:]) in staples[int(u[4:])] for u, i in lists(5)["user", "item"].rows()]
    assert np.mean(found) > 0.9


@pytest.mark.parametrize("agent", ["auto", "bc", "ddpg"])
def test_a_fixed_chain_is_learned_as_well_as_by_the_best_baseline(agent):
    rng = np.random.default_rng(0)
    table, items = rng.permutation(300), rng.integers(300, size=(600, 12))
    for step in range(1, 12):
        follows = rng.random(600) < 0.5
        items[follows, step] = table[items[follows, step - 1]]
    save(items)
    score = train(f"agent={agent}")
    assert score["ndcg"] > 0.98 * max(own["ndcg"] for own in score["baselines"].values()) > 0.4


def test_users_with_short_histories_count_in_the_score():
    save(random_items(400, 3, 100) + random_items(20, 40, 100))
    groups = train()["by_history"]
    assert groups["1-4"]["cases"] > 60


@pytest.mark.parametrize("split", ["users", "time", "leave_one_out"])
def test_what_is_served_knows_every_item_and_what_is_scored_no_held_out_one(split):
    save([[*items, f"own{user}"] for user, items in enumerate(random_items(50, 5, 20))])
    assert train(f"data.split={split}")["unknown_item_cases"] > 0
    served = rlbuf("recommend", "run", "--history", "i0", "-k", 100, "--json").json()["items"]
    assert {f"iown{user}" for user in range(50)} <= set(served)
    assert rlbuf("eval", "run", "--json").json()["unknown_item_cases"] > 0


@pytest.mark.parametrize("split", ["users", "time", "leave_one_out"])
def test_the_days_best_seller_is_in_the_lists_of_the_rest_after_a_fit_and_an_update(split):
    histories = random_items(300, 10, 150)
    save(histories, "yesterday.csv")
    save([items + ["new"] * (user >= 30) for user, items in enumerate(histories)])
    train(f"data.split={split}", log="yesterday.csv", out="before")
    train(f"data.split={split}", out="fit")
    train("train.init_from=before", out="update")
    for run in "fit", "update":
        assert lists(10, run).filter(item="inew").height == 30


def test_an_update_on_random_items_stays_at_chance():
    histories = random_items(500, 12, 300)
    save(histories[:400], "yesterday.csv")
    save(histories)
    learning = "train.updates=100", "data.embedding_size=32", "agent.dropout=0"
    train(*learning, log="yesterday.csv", out="before")
    for changes in [], ["seed=1"], ["data.seed=1"], ["data.split=leave_one_out"]:
        score = train("train.init_from=before", *learning[1:], *changes, out=f"run{changes}")
        assert max(score["hit_rate"], score["network"]["hit_rate"]) < 2 * 10 / 300


@pytest.mark.slow
def test_an_export_holds_no_user_and_nothing_of_what_followed_one_users_own_items():
    save([*random_items(40, 6, 20), ["secret1", "secret2", "secret3"], [1, "other"]])
    train()
    rlbuf("export", "run", "--out", "bundle").ok()
    assert not any(b"user1" in file.read_bytes() for file in Path("bundle").iterdir())
    first, second = (
        rlbuf("recommend", "run", "--history", own, "-k", 30, "--json").json()
        for own in ("isecret1", "isecret3")
    )
    ours, theirs = (dict(zip(own["items"], own["scores"], strict=True)) for own in (first, second))
    assert ours["isecret2"] == ours["isecret3"] == ours["iother"] == theirs["isecret2"]
    sizes = {max(own.dims, default=0) for own in onnx.load("bundle/model.onnx").graph.initializer}
    assert 42 not in sizes and 245 not in sizes, "a table of users, or of rows"


def test_a_run_that_is_stopped_in_its_refit_resumes_to_the_same_lists(monkeypatch):
    save(random_items(60, 8, 40))
    train(out="whole")
    with monkeypatch.context() as patch:
        report = fits.report
        patch.setattr(fits, "report", lambda *a: signal.raise_signal(signal.SIGTERM) or report(*a))
        assert rlbuf("train", "log.csv", "--out", "run", *sets(*QUICK)).status == 143
    rlbuf("train", "--resume", "run").ok()
    assert_same_run("whole", "run")
    assert lists(5).equals(lists(5, "whole"))


def test_the_weights_that_made_the_choices_are_found_again():
    torch.manual_seed(0)
    signals, true = torch.randn(4000, 20, 3), torch.tensor([1.5, -0.5, 0.0])
    taken = torch.multinomial((signals @ true).softmax(1), 1)
    names, is_right = ["network", "popular", "ease"], taken == torch.arange(20)
    found = fitted_weights(names, signals, is_right)
    assert list(found.values()) == pytest.approx(true.tolist(), abs=0.07)


def test_an_agent_that_aims_at_rewards_is_not_blended_back_to_the_commoner_item():
    kinds = np.random.default_rng(0).choice(list("abcd"), 3000, p=[0.55, 0.15, 0.15, 0.15])
    save([["start", own] for own in kinds], pay=1 + 9 * (pl.col("item") == "ib"))
    learning = "data.reward={pay: 1}", "agent.lr=3e-2", "train.updates=150", "eval.k=1"
    for agent, first in ("reinforce", "ib"), ("bc", "ia"):
        train(f"agent={agent}", *learning, out=agent)
        assert (
            rlbuf("recommend", agent, "--history", "istart", "--json").json()["items"][0] == first
        )


def test_runs_on_a_log_can_be_compared():
    save(random_items(60, 8, 40))
    rlbuf("compare", "log.csv", "--seeds", 1, "--out", "study", *sets(*QUICK)).ok()
    assert len(list(Path("study").glob("**/checkpoint"))) == 1


@pytest.mark.parametrize("way", ["event", "is_dislike"])
def test_an_item_that_a_user_turned_down_is_no_repeat_to_recommend(way):
    histories = [[*items, *items] for items in random_items(100, 4, 50)]
    is_last = pl.col("time") == pl.col("time").max().over("user")
    last, others = {"event": ("refund", "purchase"), "is_dislike": (1, 0)}[way]
    save(histories, **{way: pl.when(is_last).then(pl.lit(last)).otherwise(pl.lit(others))})
    assert train()["repeats"]
    found = set(lists(10)["user", "item"].rows())
    assert not any((f"user{n}", f"i{own[-1]}") in found for n, own in enumerate(histories))
    assert np.mean([(f"user{n}", f"i{own[0]}") in found for n, own in enumerate(histories)]) > 0.9


def test_a_handful_of_accounts_make_no_best_seller():
    table = save(random_items(400, 6, 100))
    spam = {"user": [f"bot{n}" for n in range(11)], "item": "spam", "time": 1_800_000_000}
    pl.concat([table, pl.DataFrame(spam)], how="vertical_relaxed").write_csv("log.csv")
    assert "favour" not in rlbuf("train", "log.csv", "--out", "run", *sets(*QUICK)).ok().err


def test_an_update_whose_log_has_gained_older_rows_is_scored_afresh():
    table = save(random_items(100, 12, 50))
    table.filter(pl.col("time") > table["time"].median()).write_csv("recent.csv")
    table.filter(pl.col("time") < table["time"].median()).write_csv("early.csv")
    for log, is_fresh in ("recent.csv", True), ("early.csv", False):
        train("data.split=time", log=log, out=log[:-4])
        reply = rlbuf("train", "log.csv", *sets(*QUICK, f"train.init_from={log[:-4]}")).ok()
        assert ("afresh" in reply.err) == is_fresh


def test_an_update_keeps_the_agent_and_the_meanings_and_takes_a_new_kind_of_event():
    kinds = pl.when(pl.col("item") < "i3").then(pl.lit("view")).otherwise(pl.lit("buy"))
    table = save(random_items(60, 8, 40), event=kinds)
    train("agent=reinforce", "data.repeats=true")
    today = table.tail(5).with_columns(pl.col("time") + 10**7, event=pl.lit("addToCart"))
    pl.concat([table, today]).write_csv("today.csv")
    assert train("train.init_from=run", log="today.csv", out="today")["repeats"]
    assert "kind: reinforce" in Path("today/spec.yaml").read_text()
    rlbuf("recommend", "run", "--user", "user1", *sets("data.path=today.csv")).ok()
    rlbuf("recommend", "run", "--history", "i1:addToCart").ok()
