"""Ids on their way into `recommend`, and out of it."""

import csv
from pathlib import Path

import polars as pl
import pytest
from command_line import rlbuf
from workplace import write

from rlbuf.core.errors import InputError
from rlbuf.recsys.serving.item_files import listed_items, read_entries, split_entries

IDS = [
    "007",
    "7",
    "1e5",
    "a,b",
    '12" mix',
    '"q"',
    "ns:x:1",
    "é語",
    "two words",
    "-5",
    "a;b",
    "-Mh5",
]
INDEX = {name: number for number, name in enumerate([*IDS, "i1", "i2", "i3", "1", "2", "3"], 1)}


def train(users):
    rows = [(user, IDS[(n + i) % len(IDS)], i) for n, user in enumerate(users) for i in range(4)]
    pl.DataFrame(rows, ["user", "item", "time"], orient="row").write_csv("log.csv")
    data = "{path: log.csv, split: none, frame_size: 1, embedding_size: 4}"
    write("spec.yaml", f"data: {data}\nagent: bc\ntrain: {{updates: 1}}")
    rlbuf("train", "spec.yaml", "--out", "run").ok()


def everyone(out, *flags):
    return rlbuf("recommend", "run", "--all", "--out", out, *flags)


def csv_rows(name):
    with open(name, encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_ids_come_out_exactly_as_they_went_in(workplace):
    train(IDS)
    write("titles.csv", "item,title\n007,=Bond\n")
    flags = "--titles", "titles.csv", "--scores"
    refusal = everyone("lists.csv").error()
    assert all(word in refusal for word in ("-Mh5", "--exact-ids", ".parquet", ".jsonl"))
    assert not Path("lists.csv").exists()
    for out in "lists.parquet", "lists.jsonl", "lists.parquet", "lists.jsonl":
        everyone(out, *flags).ok()
    table = pl.read_parquet("lists.parquet")
    assert table.equals(pl.read_ndjson("lists.jsonl"))
    assert {*table["user"]} == {*table["item"]} == {*IDS} and "=Bond" in table["title"]
    everyone("lists.csv", *flags, "--exact-ids").ok()
    header, *rows = csv_rows("lists.csv")
    assert header == table.columns == ["user", "rank", "item", "title", "score"]
    assert [(row[0], row[2]) for row in rows] == table.select("user", "item").rows()
    assert {row[3] for row in rows} == {"", "'=Bond"}
    everyone("lists.csv", "--marked-ids").ok()
    assert {row[2] for row in csv_rows("lists.csv")[1:]} == {*IDS[:-1], "'-Mh5"}
    assert "already exists" in everyone("log.csv", "--exact-ids").error()

    found = rlbuf("recommend", "run", "--json", "--user=-Mh5").json()
    assert found["items"] == table.filter(user="-Mh5")["item"].to_list()
    write("allow.txt", "\n".join(IDS[:-1]))
    rlbuf("recommend", "run", "--user", "007", "--allow", "allow.txt", "--out", "one.csv").ok()
    assert {row[0] for row in csv_rows("one.csv")[1:]} == {"007"}
    found = rlbuf("recommend", "run", "--json", "--history", ",".join(IDS[1:])).json()
    assert found["items"][0] == "007"


def test_a_history_may_hold_any_id(workplace):
    assert split_entries(",".join(IDS), INDEX) == IDS
    assert split_entries('a,b:4, "x,y":2,"a,b",i1', INDEX) == ["a,b:4", "x,y:2", "a,b", "i1"]
    write("history.txt", "\n".join([*IDS, "a,b,4", '"a,b";4,5', "ns:x:1\t2"]))
    assert read_entries(Path("history.txt"), INDEX) == [*IDS, "a,b:4", "a,b:4,5", "ns:x:1:2"]


def allowed(text):
    write("allow.txt", text)
    flags = listed_items(Path("allow.txt"), INDEX)
    return [name for name, number in INDEX.items() if flags[number]]


@pytest.mark.parametrize(
    "text",
    ["i1;i2;i3", "i1, i2, i3\n", "i1 i2 i3", "i1|i2|i3", '["i1", "i2", "i3"]', "i1;i2\ni3;new\n",
     "i1\ni2\ti3\n", "item_id\ni1;i2;i3\n", "items\ni1;i2;i3\n", "i1,Up,1\ni2,On,2\ni3,In,3\n"],
)  # fmt: skip
def test_a_line_may_allow_several_items(text, workplace):
    assert allowed(text) == ["i1", "i2", "i3"]


def test_allowed_ids_are_exact_and_numbers_that_may_be_no_ids_are_refused(workplace):
    assert allowed("\n".join(IDS)) == IDS
    assert allowed("1;2\n3\n") == allowed("1 2 3") == ["1", "2", "3"]
    assert allowed("1,Up 2,1995\n3,7,2001\n") == allowed("item,count\n1,2\n3,2\n") == ["1", "3"]
    assert allowed("1\nFast 2 Furious\n") == ["1"]
    with pytest.raises(InputError, match="one id a line"):
        allowed("1,2\n3,2\n")
