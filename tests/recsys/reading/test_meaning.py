"""What a log means, beyond its cells: events, labels, repeats and the order of rows."""

import polars as pl
import pytest

from rlbuf.recsys.reading import LogFormat, read_log
from rlbuf.recsys.reading.events import usual_reward


def rows_of(log):
    ids = {"user": log.user_ids[log.user], "item": log.item_ids[log.item], "time": log.time}
    return {name: own.tolist() for name, own in (ids | log.values).items() if own is not None}


@pytest.fixture
def read(tmp_path):
    """Each read also checks that what the file settled gives the same log when it is set."""

    def read(content, extra=(), **format):
        if isinstance(content, dict):
            content = pl.DataFrame({"user": "ann", "item": "x"} | content).write_csv(
                quote_style="never"
            )
        (path := tmp_path / "log").write_text(content, "utf-8")
        log = read_log(path, LogFormat(**format), extra)
        assert rows_of(read_log(path, LogFormat(**format | log.settled), extra)) == rows_of(log)
        return log

    return read


def codes(log):
    return {finding["code"]: finding["severity"] for finding in log.findings}


@pytest.mark.parametrize(
    ("reward", "kinds"),
    [(-1, "dislike|Unlike|thumbs_down|ThumbsDown|RETURN|item-returned|refund|hide|not interested"),
     (-0.5, "remove_from_cart|Remove From Cart|removefromcart|cartRemove|order_cancelled|unfollow"),
     (0, "impression|skip|track_skipped|no_click|not clicked"),
     (0.1, "ping|3||whatever|TV Show|border"),
     (0.2, "view|pv|pageview|view_item|Click|play|return_visit"),
     (0.5, "cart|addToCart|addtocart|fav|add_to_wishlist|like|thumbs up|share"),
     (1, "purchase|buy|transaction|Order Placed")],
)  # fmt: skip
def test_kinds_of_event_are_known_by_their_words(reward, kinds):
    assert {kind: usual_reward(kind) for kind in kinds.split("|")} == dict.fromkeys(
        kinds.split("|"), reward
    )


@pytest.mark.parametrize("name", ["event_type", "action", "Type", "interaction"])
def test_events_get_rewards_with_no_setting(name, read):
    content = {name: ["view", "View", "buy", "", "ping", "remove_from_cart"]}
    log = read(content, extra=["event"])
    assert log.values["event"] == pytest.approx([0.2, 0.2, 1, 0.1, 0.1, -0.5])
    assert log.settled["events"]["buy"] == 1 and codes(log)["event_rewards"] == "info"
    assert (
        not read(content, as_is=True).values and not read(content, columns={"event": None}).values
    )


@pytest.mark.parametrize(
    "content",
    [{"event": [1, 2, 3]}, {"event": ["view"] * 3}, {"event": ["", "", ""]},
     {"event": ["impression", "skip", "hide"]}, {"type": ["Movie", "TV Show", "Play"]},
     {"event": ["view"] * 1000 + [f"buy {i}" for i in range(2000)]},
     {"event_name": ["The Return", "Cats", "Hair", "Rent", "Tosca"]},
     {"label": [0, 1, 2]}, {"label": [0, 1] * 500 + [7] * 200}, {"label": [1, 1, 1]},
     {"target": ["cat", "dog"]}, {"quantity": [1, 2]}, {"comment": [""] * 1000 + ["Nice"]}],
)  # fmt: skip
def test_a_column_that_tells_nothing_costs_no_row(content, read):
    log = read(content)
    assert len(log.user) == len(*content.values()) and not log.values and not log.settled
    assert list(log.columns) == ["user", "item"]


def test_of_two_columns_of_events_the_one_with_known_kinds_is_taken(read):
    assert read({"event": [7, 8], "event_type": ["view", "buy"]}).columns["event"] == "event_type"


def test_events_that_have_no_rating_are_kept(read):
    content = {"event": ["view", "rate", "rate", "rate"], "rating": [None, 1, 1, 5]}
    assert read(content).values["rating"].tolist() == [3, 1, 1, 5]
    assert read(content, as_is=True).values["rating"].tolist() == [1, 1, 5]


@pytest.mark.parametrize("name", ["label", "Target", "is_purchased", "feedback"])
@pytest.mark.parametrize("cells", [[1, 0], ["True", "false"], ["yes", "no"], [1, -1], [1.0, None]])
def test_a_label_is_the_click_where_there_is_no_other(name, cells, read):
    assert read({name: cells}, extra=["click"]).values["click"].tolist() == [1, 0]
    assert read({name: cells, "click": [0, 1]}).values["click"].tolist() == [0, 1]
    assert not read({name: cells}, as_is=True).values


def test_a_negative_quantity_is_a_dislike(read):
    assert read({"Quantity": [2, -2, 1]}).values["hate"].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("name", "early", "late", "role", "values"),
    [("is_like", "", "1", "like", [0, 1]), ("label", "1", "0", "click", [1, 0]),
     ("label", "", "0", "click", [1, 0]), ("event", "view", "refund", "event", [0.2, -1]),
     ("rating", "", "4", "rating", [4, 4])],
)  # fmt: skip
def test_a_value_that_first_appears_late_is_read(name, early, late, role, values, read):
    log = read({name: [early] * 1500 + [late]})
    assert len(log.user) == 1501 and log.values[role][[0, -1]] == pytest.approx(values)
