"""What a log means, beyond its cells: events, labels, repeats and the order of rows."""

import numpy as np
import polars as pl
import pytest

from rlbuf.core.errors import FormatError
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
        elif isinstance(content, pl.DataFrame):
            content = content.write_csv()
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


def items_of(log):
    return log.item_ids[log.item[log.by_time()]].tolist()


def random_log(users=60, items=300, lengths=(12, 13), seed=0):
    rng = np.random.default_rng(seed)
    rows = [
        (user, item)
        for user in range(users)
        for item in rng.choice(items, rng.integers(*lengths), replace=False).tolist()
    ]
    return pl.DataFrame(rows, ["user", "item"], orient="row")


DAYS = ["2024-03-02", "2024-03-01", "2024-03-01", "2024-03-01"]


@pytest.mark.parametrize(
    "times",
    [{"eventdate": DAYS, "timeframe": [1, 526309, 9, 1000]},
     {"date": DAYS, "time": [1, 86000, 9, 1000]},
     {"date": [20240302, *[20240301] * 3], "hour": [0, 10, 9, 10], "minute": [0, 30, 59, 5]},
     {"timestamp": DAYS, "time": ["0:00", "1:00 PM", "9:00 AM", "10:00 AM"]},
     {"eventdate": DAYS, "session_id": [3, 2, 1, 1], "timeframe": [0, 0, 5, 70]}],
)  # fmt: skip
def test_a_second_time_orders_the_rows_of_a_day(times, read):
    content = {"item": list("dcab")} | times
    assert items_of(read(content)) == list("abcd") != items_of(read(content, as_is=True))


@pytest.mark.parametrize("day", ["2024-03-01", 20240301, 1709251200, "2024-03-01 09:41:07"])
def test_milk_bread_and_milk_on_one_day_are_three_rows(day, read):
    content = {"item": ["milk", "bread", "milk"], "time": day}
    log = read(content)
    assert items_of(log) == content["item"] and log.settled == {"duplicates": "keep"}
    for own in (
        read(content, as_is=True),
        read(content, duplicates="drop"),
        read(content | {"rating": 4}),
    ):
        assert items_of(own) == ["milk", "bread"]


def test_equal_rows_at_an_exact_time_are_a_double_entry(read):
    content = {
        "item": list("aabc"),
        "time": [1709251200123, 1709251200123, 1709251200456, 1709251200789],
    }
    assert items_of(read(content)) == list("abc")
    assert len(read(content | {"time": "2024-03-01", "timeframe": [5, 5, 6, 7]}).user) == 3
    assert len(read({"item": list("aa"), "time": "2024-03-01"}).user) == 2


def test_rows_that_were_pasted_twice_are_dropped_and_real_repeats_stay(read):
    rng = np.random.default_rng(0)
    shop = pl.DataFrame({"user": np.arange(600) // 20, "item": rng.integers(6, size=600)})
    shop = shop.with_columns(time=20240301 + pl.int_range(600) // 5 % 4)
    once = rows_of(read(shop))
    assert len(once["user"]) == 600 > shop.n_unique()
    assert rows_of(read(pl.concat([shop, shop]))) == once
    halved = rows_of(read(shop[np.arange(1200) // 2]))
    assert sorted(zip(*halved.values(), strict=True)) == sorted(zip(*once.values(), strict=True))
    assert 598 <= len(read(pl.concat([shop[:400], shop[300:]])).user) <= 600  # but for its edges


SORTS = {
    "numbers": lambda log: log.sort("user", "item"),
    "text": lambda log: log.cast(pl.String).sort("user", "item"),
    "falling": lambda log: log.sort("user", "item", descending=True),
    "item first": lambda log: log.sort("item", "user"),
    "half of the users": lambda log: pl.concat([log[:360].sort("user", "item"), log[360:]]),
    "baskets": lambda log: log.with_columns(time=pl.int_range(720) // 4).sort("time", "item"),
    "few ties": lambda log: log.with_columns(time=pl.int_range(720) * 3 // 4).sort("time", "item"),
}


@pytest.mark.parametrize("sort", SORTS)
def test_ties_that_are_sorted_by_item_are_put_in_an_order_that_tells_nothing(sort, read):
    table = SORTS[sort](random_log()).with_columns(rating=pl.col("item").cast(int))
    log = read(table)
    assert codes(log)["sorted_by_item"] == "info"
    rows = pl.DataFrame({"time": 0} | rows_of(log)).sort("user", "time", maintain_order=True)
    assert (rows["item"].cast(int) == rows["rating"]).all() and len(rows) == 720
    steps = rows.select(pl.col("rating").diff().over("user", "time")).to_series().drop_nulls()
    assert (steps > 0).mean() == pytest.approx(0.5, abs=0.1)
    literal = read(table, as_is=True)
    assert literal.values["rating"].tolist() == table["rating"].to_list()
    assert codes(literal)["sorted_by_item"] == "warning"


def test_that_order_is_the_same_everywhere_and_as_the_log_grows(read):
    def own(table):
        rows = pl.DataFrame(rows_of(read(table.sort("user", "item"))))
        return rows.filter(user="7")["item"].cast(int).to_list()

    first = own(log := random_log())
    assert first[:4] == [144, 122, 218, 155]
    grown = pl.concat([log, random_log(90, seed=1).with_columns(pl.col("item") + 300)])
    assert [item for item in own(grown) if item < 300] == first


def test_an_order_that_is_no_sort_stays(read):
    log = random_log()
    episodes = log.with_columns(item=(pl.col("user") * 7 + pl.int_range(720) % 12) % 80)
    for table in log, episodes, log.sort("user", "item").with_row_index("time"):
        assert items_of(read(table)) == table["item"].cast(str).to_list()


def bare(table, *columns):
    return table.select(columns).write_csv(include_header=False)


@pytest.mark.parametrize("shape", [(300, 100), (30, 2000), (60, 300, (5, 40)), (30, 2000, (5, 40))])
def test_with_no_header_the_user_is_usually_first(shape, read):
    assert read(bare(random_log(*shape), "user", "item")).columns == {"user": "1", "item": "2"}


def test_with_no_header_an_item_that_is_first_is_found_or_refused(read):
    uneven = random_log(300, 100, (5, 40))
    named = uneven.select(
        pl.format("u{}", "user").alias("user"), pl.format("i{}", "item").alias("item")
    )
    for table in random_log(300, 100), random_log(2000, 50, (3, 4)).sort("item"), named:
        log = read(bare(table, "item", "user"))
        assert (len(log.user_ids), log.columns["user"]) == (table["user"].n_unique(), "2")
        assert read(bare(table, "item", "user"), as_is=True).columns["user"] == "1"
    timed = uneven.with_columns(time=10**9 + pl.int_range(pl.len())).sort("item")
    for content in bare(uneven, "item", "user"), bare(timed, "item", "user", "time"):
        with pytest.raises(FormatError, match="data.columns to {user: 2, item: 1}"):
            read(content)
        assert len(read(content, columns={"user": 2, "item": 1}).user_ids) == 300
