import numpy as np
import polars as pl
import pytest
from command_line import rlbuf, sets
from workplace import write

from rlbuf_cli import log_buffers


def train(data, agent, updates, *changes):
    data = f"data={{path: log.csv, split: none, frame_size: 1, embedding_size: 12, {data}}}"
    write("spec.yaml", f"data: log.csv\nagent: {agent}\ntrain: {{updates: {updates}}}")
    return rlbuf("train", "spec.yaml", "--out", "run", "--json", *sets(data, *changes))


def chances():
    found = rlbuf("recommend", "run", "--json", "--history", "start").json()
    shares = np.exp(found["scores"])
    return dict(zip(found["items"], shares / shares.sum(), strict=True))


def write_choices(shown):
    """Each user starts alike, and is then shown one of ten items, which pay 10, 9 and else 1."""
    rows = ["user,item,pay,propensity"]
    for user, item in enumerate(np.repeat(range(10), shown)):
        pay = [10, 9, *[1] * 8][item]
        rows += [f"{user},start,0,1", f"{user},{item},{pay},{shown[item] / sum(shown)}"]
    write("log.csv", "\n".join(rows))
    names = ["start", *range(10)]
    lines = [",".join(map(str, [name, *row])) for name, row in zip(names, np.eye(11), strict=True)]
    write("vectors.csv", "\n".join(["item," + ",".join("abcdefghijk"), *lines]))


@pytest.mark.parametrize(
    ("settings", "first", "second"),
    [
        ("top_k: 2", 10 / 19, 9 / 19),
        ("top_k: 2, fit_propensities: true", 10 / 19, 9 / 19),
        ("top_k: 1", 1, 0),
    ],
)
@pytest.mark.slow
def test_reinforce_shares_a_list_by_reward_however_the_log_chose(
    workplace, settings, first, second
):
    write_choices([8, 16, *[3] * 8])
    agent = f"{{kind: reinforce, hidden: [8], lr: 3e-2, lr_final: 0, batch_size: 1024, {settings}}}"
    train("reward: {pay: 1}, embeddings: vectors.csv", agent, 300).ok()
    assert [chances()[item] for item in "01"] == pytest.approx([first, second], abs=0.04)


def test_events_give_the_rewards_and_an_unknown_one_is_named(workplace):
    events = ["view", "Cart", "ping", "purchase", "view"]
    write("log.csv", "user,item,event\n" + "".join(f"a,{n},{e}\n" for n, e in enumerate(events)))
    rewards = {"view": 0.25, "cart": 0.5, "purchase": 1, "ping": None}
    buffer = log_buffers("log.csv", split="none", events=rewards)["train"]
    assert buffer.steps().reward.tolist() == [0.5, 1, 0.25]
    assert "purchase" in train("events: {view: 1, cart: 1, ping: 0}", "bc", 1).error()


def test_an_event_whose_reward_is_null_is_left_out_of_a_typed_history_too(workplace):
    write("log.csv", "user,item,event,time\na,x,view,1\na,y,view,2\na,z,view,3\n")
    assert "none is left" in train("events: {view: null}", "bc", 1).error()
    train("events: {view: 1, ping: null}", "bc", 1).ok()
    found = rlbuf("recommend", "run", "--json", "--history", "x:view,y:Ping").json()
    assert sorted(found["items"]) == ["y", "z"]


def test_a_split_by_time_trains_on_no_history_that_has_a_held_out_row(workplace):
    rows = ["a,p,r1,1", "a,q,r1,9", "a,r,r2,2", "a,s,r3,3", "a,t,r4,4"]
    write("log.csv", "\n".join(["user,item,request_id,time", *rows]))
    buffers = log_buffers("log.csv", split="time", held_out=0.2)
    assert buffers["train"].notes["item_ids"] == ["", *"pqrs"]
    assert [len(buffer) for buffer in buffers.values()] == [3, 1, 0]


def test_reinforce_prefers_the_item_that_keeps_the_user_and_cloning_the_commoner(workplace):
    sessions = [["start", "bait"]] * 6 + [["start", "deep", "more", "most", "last"]] * 4
    rows = [f"{user},{item}" for user, items in enumerate(sessions) for item in items]
    write("log.csv", "\n".join(["user,item", *rows]))
    for agent, best in (("reinforce, top_k: 1", "deep"), ("bc", "bait")):
        spec = f"{{kind: {agent}, hidden: [8], lr: 1e-2}}"
        write("spec.yaml", f"data: {{path: log.csv, split: none}}\nagent: {spec}")
        rlbuf("train", "spec.yaml", "--out", "run", "--overwrite", *sets("train.updates=80")).ok()
        assert next(iter(chances())) == best


def test_an_item_of_a_slate_is_not_in_the_history_of_the_next(workplace):
    rows = ["a,3,r1,2", "a,4,r2,1", "a,2,r1,1", "a,5,r2,2"]
    write("log.csv", "\n".join(["user,item,request_id,position", *rows]))
    batch = log_buffers("log.csv", split="none", frame_size=3)["train"].get(range(3))
    assert batch.obs["mask"].sum(1).tolist() == [0, 2, 2]
    assert batch.obs["items"][1:].tolist() == [[0, 1, 2]] * 2


def test_a_log_without_users_scores_the_list_for_someone_new(workplace):
    write("log.csv", "user,item\n" + "".join(f"{u},{i}\n" for u, i in ("ax", "ay", "bx", "bz")))
    train("", "bc", 1).ok()
    shown = {"item": list("xxyz"), "click": [1, 0, 1, 1], "propensity": [0.5, 0.5, 0.25, 0.25]}
    pl.DataFrame(shown).write_csv("shown.csv")
    found = rlbuf("estimate", "run", "--data", "shown.csv", "--json").json()
    assert [found["estimates"][name]["value"] for name in ("ips", "snips")] == [0.5, 0.5]
    assert found["effective_rows"] == 2
    assert "propensit" in rlbuf("estimate", "run", "--data", "log.csv").error()
    pl.DataFrame(shown | {"position": [1, 1, None, 2]}).write_csv("shown.csv")
    assert "position is empty" in rlbuf("estimate", "run", "--data", "shown.csv").error()
