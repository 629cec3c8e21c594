import bz2
import csv
import gzip
import io
import json
import lzma
import random
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from rlbuf.core.errors import FormatError, InputError
from rlbuf.core.notes import hearing_notes
from rlbuf.core.progress import reported_to
from rlbuf.readers.tables import blocks, parquet, records
from rlbuf.readers.tables.numbers import to_numbers
from rlbuf.recsys.reading import LogFormat, read_log, read_table
from rlbuf.recsys.serving.item_files import read_titles
from rlbuf.training.spec.validation import validate

HEADER = ["userId", "movieId", "rating", "timestamp"]
ROWS = [["7", "0120", "4.5", "1700000300"], ["10", "é9", "3", "1700000100"],
        ["7", "é9", "0.5", "1700000200"], ["2", "120x", "5", "1700000200"]]  # fmt: skip
EXPECTED = [(user, item, float(rating), int(time)) for user, item, rating, time in ROWS]


def text(separator=",", rows=(HEADER, *ROWS), cell="{}", end="\n"):
    return "".join(separator.join(map(cell.format, row)) + end for row in rows)


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


JSON_LINES = json_lines(*(dict(zip(HEADER, row, strict=True)) for row in EXPECTED))


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "log[1].dat"  # neither the brackets nor the suffix mean anything
        if isinstance(content, pl.DataFrame):
            content.write_parquet(buffer := io.BytesIO())
            content = buffer.getvalue()
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(file):
    return lambda content, extra=(), **format: read_log(file(content), LogFormat(**format), extra)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(records, "LONGEST_QUOTE", 100)
    monkeypatch.setattr(parquet, "BLOCK_ROWS", 3)


def rows_of(log):
    columns = log.user_ids[log.user], log.item_ids[log.item], log.values["rating"], log.time
    return list(zip(*(column.tolist() for column in columns), strict=True))


def found(log, code):
    return [finding for finding in log.findings if finding["code"] == code]


def column(name, cells, separator="\t"):
    return text(separator, [["user", "item", name], *([1, i, c] for i, c in enumerate(cells))])


FORMS = {
    "csv": text(),
    **{f"separator {mark!r}": text(mark) for mark in ("\t", ";", "|", "::", " ", "   ")},
    **{f"no header {mark!r}": text(mark, ROWS) for mark in (",", "\t", "::", " ")},
    **{f"quoted {mark!r}": text(mark, cell='"{}"') for mark in (",", "\t", "::", " ")},
    **{e: text().encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")},
    **{module.__name__: module.compress(text().encode()) for module in (gzip, bz2, lzma)},
    "gzip of utf-16": gzip.compress(text("\t").encode("utf-16")),
    "crlf": text(end="\r\n"),
    "cr": text(end="\r"),
    "no last newline": text().rstrip(),
    "decimal commas": text(";").replace(".", ","),
    "decimal commas, no header": text(";", ROWS).replace(".", ","),
    "quoted decimal commas": text(cell='"{}"').replace(".", ","),
    "other names": text(rows=[["USER ID", "Product-Id", "Stars", "Time (s)"], *ROWS]),
    "typed names": text("\t", [["user_id:token", "item_id:token", "rating:float", "ts"], *ROWS]),
    "other order": text(rows=[row[::-1] for row in (HEADER, *ROWS)]),
    "padded": text(cell=" {}\xa0 "),
    "padded quotes": text(cell=' "{}" '),
    "blank rows": "\n" + text(end="\n\n,,,\n"),
    "title": "Ratings, by user\nExported today\n\n" + text(),
    "padded title": "Ratings;;;\n" + text(";"),
    "title, no header": "Ratings\n" + text("::", ROWS),
    "comment, no header": "# a, b, c, d\n" + text(rows=ROWS),
    "sep line": "sep=;\n" + text(";"),
    "trailing separators": text(end=",\n"),
    "trailing separators, no header": text(rows=ROWS, end=",\n"),
    "index column": text(rows=[["", *HEADER], *([i, *row] for i, row in enumerate(ROWS))]),
    "two files joined": text(rows=[HEADER, *ROWS[:2]]) + "\ufeff" + text(rows=[HEADER, *ROWS[2:]]),
    "json lines": JSON_LINES,
    "json lines, comment": "# exported today\n" + JSON_LINES,
    "json lines, gzip": gzip.compress(JSON_LINES.encode()),
    "json lines, xz of utf-16": lzma.compress(JSON_LINES.encode("utf-16")),
    "json lines, blank rows": "\ufeff\n" + JSON_LINES.replace("\n", "\r\n\r\n").rstrip(),
    "parquet": pl.DataFrame(EXPECTED, HEADER, orient="row").cast({"userId": pl.Float64}),
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_every_file_form_reads_as_the_clean_file(form, read):
    assert rows_of(read(FORMS[form])) == EXPECTED


def test_a_clean_file_gives_sorted_ids_small_types_and_no_findings(read):
    log = read(text())
    assert log.user_ids.tolist() == ["10", "2", "7"]
    assert [a.dtype for a in (log.item, log.time, log.values["rating"])] == ["i4", "i8", "f4"]
    assert log.columns == dict(zip(["user", "item", "rating", "time"], HEADER, strict=True))
    assert log.findings == []


@pytest.mark.usefixtures("small_blocks")
def test_blocks_and_quotes_agree_with_the_csv_module(file):
    rng = random.Random(0)
    words = ["a", "é", '"', ",", "\n", "b c", "語"]
    items = ["<" + "".join(rng.choices(words, k=rng.randrange(5))) + ">" for _ in range(600)]
    rows = [(str(i % 9), item, i % 5, i) for i, item in enumerate(items)]
    csv.writer(written := io.StringIO()).writerows([HEADER, *rows, ("", "x", 1, 1)])
    shares = []
    with reported_to(lambda task, share: shares.append(share)):
        log = read_log(file(written.getvalue()))
    assert rows_of(log) == rows
    assert found(log, "missing")[0]["lines"] == [written.getvalue().count("\n")]
    assert found(log, "multi_line")[0]["count"] == sum("\n" in item for item in items)
    assert len(shares) > 3 and shares == sorted(shares) and shares[-1] == 1


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("padding", range(5))  # moves the letter across the end of a block
def test_the_first_letter_beyond_ascii_may_come_late(encoding, padding, read):
    late = "x" * padding + "é€"
    log = read(("user,item\n" + "1,a\n" * 496 + f"2,{late}\n" + "1,a\n").encode(encoding))
    assert log.item_ids.tolist() == ["a", late]
    assert [f["severity"] for f in found(log, "encoding")] == {
        "utf-8": [], "cp1252": ["warning"]
    }.get(encoding, ["info"])  # fmt: skip


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-be"])
@pytest.mark.parametrize("item", ["ÀÉÎß", "€5\xa0½", "“x”"])
def test_a_few_odd_letters_are_not_taken_for_another_encoding(item, encoding, read):
    assert read(f"user,item\n44,{item}\n".encode(encoding)).item_ids.tolist() == [item]


def test_control_characters_may_separate_cells_and_end_the_file(read):
    assert rows_of(read(text("\x01") + "\x1a", separator="\x01")) == EXPECTED


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("rows", [1, 300])
def test_a_line_in_another_encoding_garbles_no_other(start, rows, read):
    sound = (start + "user,item\n" + "1,é語\n" * rows).encode()
    log = read(sound + "2,Léon\n".encode("cp1252") + "3,é語\n".encode())
    assert log.item_ids.tolist() == ["Léon", "é語"]
    assert f"Line {rows + 2} " in found(log, "encoding")[0]["message"]
    with pytest.raises(FormatError, match=f"line {rows + 2} is not text"):
        read(sound + "2,、\n".encode("shift-jis"))


def test_windows_text_that_is_utf_8_by_chance_and_a_mix_read_as_is(read):
    content = ("user,item\n" + "1,é\n" * 30 + "2,JOSÉ’S\n").encode("cp1252")
    assert read(content).item_ids.tolist() == ["JOSÉ’S", "é"]
    assert read(b"user,item\n1,\xc3\xa9\n2,\xe9\n", as_is=True).item_ids.tolist() == ["Ã©", "é"]


def test_a_side_tables_warnings_and_a_repeated_id_among_titles_are_noted(file):
    notes = []
    with hearing_notes(notes.append):
        titles = read_titles(file("id,title\n1,Up\n2,On\n1,Léon\n".encode("cp1252")), {"1": 1})
    assert titles == {"1": "Léon", "2": "On"}
    encoding, repeat = notes
    assert "Windows-1252" in encoding and "such as '1'" in repeat


def test_a_stray_quote_swallows_nothing(read):
    log = read('user,item\n1,12" single\n2,"open\n3,x\n4,"y"\n')
    assert log.item_ids[log.item].tolist() == ['12" single', '"open', "x", "y"]


@pytest.mark.usefixtures("small_blocks")
def test_parquet_types_read_as_their_values(read):
    days = [datetime(2024, 1, day, tzinfo=UTC) for day in (3, 1, 2, 2)]
    table = pl.DataFrame({"user": [2**60 + 1, 2, 2, None], "item": list("abcd"), "time": days,
                          "clicked": [True, False, True, True], "tags": [[1]] * 4})  # fmt: skip
    log = read(table)
    assert log.user_ids.tolist() == [str(2**60 + 1), "2"]
    assert log.time.argsort().tolist() == [1, 2, 0] and log.values["click"].tolist() == [1, 0, 1]
    assert "row 4" in found(log, "missing")[0]["message"]


@pytest.mark.parametrize(
    ("row", "code"),
    [(",1,4,1700000000", "missing"), ("NULL,1,4,1700000000", "missing"), ("99,1", "missing"),
     ("99,1,n/a,1700000000", "missing"), ("99,1,good,1700000000", "unreadable"),
     ("99,1,inf,1700000000", "unreadable"), ("99,1,1e60,1700000000", "unreadable"),
     ("99,1,4,noon", "unreadable"), ("99,1,4,5,1700000000", "ragged"), (",,,", "blank"),
     (",".join(ROWS[0]), "duplicates"), (",".join(HEADER), "repeated_header")],
)  # fmt: skip
def test_a_dropped_row_is_reported_once_with_its_line_and_leaves_no_id(row, code, read):
    log = read(f"Title\n{text()}{row}\n")
    assert rows_of(log) == EXPECTED and len(log.user_ids) == 3
    assert [(f["code"], f["count"], f["lines"]) for f in log.findings[1:]] == [(code, 1, [7])]


def test_duplicates_are_equal_in_every_column_and_need_a_time(read):
    content = "user,item,time,tab\n1,a,5,x\n1,a,5,y\n1,a,5,x\n"
    assert len(read(content).user) == 2
    assert len(read(content, duplicates="keep").user) == 3
    assert len(read(content, columns={"time": None}).user) == 3


@pytest.mark.parametrize(
    ("ids", "code"),
    [(["NA", "bob"], "odd_ids"), (["007", "7"], "similar_ids"), (["Bob", "bob"], "similar_ids"),
     (["Jose\u0301", "Jos\xe9"], "similar_ids"), (["1.0", "2.0"], "float_ids"),
     (["1.23E+15", "5"], "rounded_ids")],
)  # fmt: skip
def test_suspect_ids_are_kept_as_spelled_with_a_warning(ids, code, read):
    log = read(text(rows=[["user", "item"], *([name, 1] for name in ids)]))
    assert log.user_ids.tolist() == ids and found(log, code)


def test_responses_and_extra_columns(read):
    content = "uid,video_id,clicked,is_like,comment,Watch Time\n1,2,yes,,nice,1.5\n1,3,No,1,bad,2\n"
    log = read(content, extra=["watch_time", "like", "is_like", "is_click"])
    assert {name: values.tolist() for name, values in log.values.items()} == {
        "click": [1, 0], "is_click": [1, 0], "like": [0, 1], "is_like": [0, 1],
        "watch_time": [1.5, 2],
    }  # fmt: skip
    assert log.time is None and found(log, "filled") and found(log, "no_time")
    with pytest.raises(FormatError, match="no column 'hate'.*'Watch Time'"):
        read(content, extra=["hate"])


@pytest.mark.parametrize(
    ("row", "roles"),
    [("1,2", []), ("1,2,5", ["rating"]), ("1,2,1700000000", ["time"]),
     ("1,2,2024-01-31,5", ["rating", "time"])],
)  # fmt: skip
def test_without_a_header_ratings_and_times_are_told_apart(row, roles, read):
    log = read(row)
    assert list(log.columns) == ["user", "item", *roles] and found(log, "no_header")


@pytest.mark.parametrize(
    ("cells", "values"),
    [(["1,234", "2,5"], [1.234, 2.5]), (["1,234", "2.5"], [1234, 2.5]), (["1.234"], [1.234]),
     (["1.234", "1.234,5"], [1234, 1234.5]), (["1 234,5", "−1", "４"], [1234.5, -1, 4])],
)  # fmt: skip
def test_a_column_shows_its_decimal_mark(cells, values, read):
    assert read(column("rating", cells)).values["rating"] == pytest.approx(values)
    assert to_numbers(pl.Series(cells)) == pytest.approx(values)


@pytest.mark.parametrize(
    "cells",
    [
        ["9", "10", "11"],
        ["1700000000.25", "1700000000.5", "1700000001"],
        [str(1_700_000_000_000_000_000 + i) for i in range(3)],
        ["2023-12-31", "2024-01-01 00:00:01", "2024-01-01T00:00:01.5Z"],
        ["2024-01-01T12:00:00+05:30", "2024-01-01T07:00:00Z", "2024-01-01 00:00:00 -0800"],
        ["2024-01-01T12:00:00+05:30", "2024-01-01T07:00:00Z", "2024-01-01T00:00:00-08:00"],
        ["20231231T235959", "20240101T000000", "20240101T000001"],
        ["20231231T235959Z", "20240101T000000Z", "20240101T000001Z"],
        ["13/01/2024", "01/02/2024", "2/2/24 9:05"],
        ["1/13/2024 12:30 AM", "1/13/2024 1:00 am", "1/13/2024 12:10 PM"],
        ["02.01.2024", "01.02.2024", "13.02.2024"],
        ["03.04.2024", "03.25.2024", "04.01.2024"],
        ["28/12/23", "02/01/24", "13/01/24"],
        ["99/12/28", "00/01/02", "00/01/13"],
        ["31-Dec-99", "Feb 3rd, 2024", "Mon, 1 April 2024 10:00:00 GMT"],
        ["2024-06-01 09:00:00 BST", "2024-06-01 10:00 BST", "1 June 2024 1:00 PM bst"],
        ["2024-06-01 12:30 AMT", "2024-06-01 12:31 AMT", "2024-06-01 13:00 AMT"],
        ["01/01/2024", "01/02/2024", "01/03/2024"],  # in order either way
    ],
)
def test_times_keep_their_order(cells, read):
    assert np.sign(np.diff(read(column("time", cells)).time)).tolist() == [1, 1]


def test_a_date_column_and_a_clock_column_make_one_time(read):
    log = read("user,item,date,time\n1,a,2024-01-01,23:00\n1,b,2024-01-02,01:00\n")
    assert np.diff(log.time) == 2 * 3600e6 and log.columns["time"] == "date + time"


@pytest.mark.usefixtures("small_blocks")
def test_the_last_block_can_settle_the_order_of_day_and_month(read):
    log = read(column("date", ["02/01/2024", "01/02/2024"] * 200 + ["01/13/2024"]))
    assert log.time[0] > log.time[-1] > log.time[1]
    assert "month first" in found(log, "dates")[0]["message"]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("names", [["timestamp", "time_ms"], ["time_ms", "timestamp"]])
def test_of_two_times_in_one_order_the_finer_is_taken_and_the_last_row_can_object(names, read):
    millis = [1_700_000_000_000 + 300 * i for i in range(200)][::-1]
    table = pl.DataFrame({"user": 1, "item": range(200), "time_ms": millis})
    table = table.with_columns(timestamp=pl.col("time_ms") // 1000).select("user", "item", *names)
    log = read(table.write_csv())
    assert log.time.tolist() == millis and log.columns["time"] == "time_ms"
    table[199, "timestamp"] = 1_800_000_000
    with pytest.raises(FormatError, match="could each be the time"):
        read(table.write_csv())


@pytest.mark.parametrize("others", [["", "", ""], ["", "2024-01-01", "2024-01-02"]])
def test_gaps_in_a_second_time_column_cost_no_row(others, read):
    rows = [[1, i, other, ts] for i, (other, ts) in enumerate(zip(others, (9, 1, 2), strict=True))]
    assert read(text(rows=[["user", "item", "timestamp", "ts"], *rows])).time.tolist() == [9, 1, 2]


@pytest.mark.parametrize("pattern", [None, "%Y-%m-%d %H:%M %Z"])
@pytest.mark.parametrize(
    ("first", "second", "hours"),
    [("09:00 JST", "01 01:00 UTC", 1), ("01:30 BST", "01 01:30 GMT", 1),
     ("01:30 CDT", "01 01:30 CST", 1), ("09:00 IST", "01 11:00 IST", 2),
     ("09:00 IST", "11 09:00 UTC", 240),
     ("09:00 IST", "01 05:00 UTC", None), ("09:00 CST", "01 11:00 JST", None)],
)  # fmt: skip
def test_zones_are_applied_or_refused_where_the_order_depends_on_them(
    first, second, hours, pattern, read
):
    content = column("time", [f"2024-06-01 {first}", f"2024-06-{second}"])
    if hours is None:
        with pytest.raises(FormatError, match=f"'{first[-3:]}'.*Write offsets"):
            read(content, date_format=pattern)
    else:
        assert np.diff(read(content, date_format=pattern).time) == hours * 3600e6


def test_as_is_reads_dots_as_day_first_and_few_zones(read):
    for cells in (
        ["01.05.2024", "02.03.2024"],
        ["2024-06-01 09:00 JST", "2024-06-01 01:00 UTC"],
        ["28/11/23", "23/11/23"],
    ):
        assert np.diff(read(column("time", cells), as_is=True).time) < 0


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_key_that_first_appears_late_is_read(pack, read):
    late = {"user": 1, "item": 2, "like": 1, "rating": 4, "item_id": "other", "event": "buy"}
    content = pack(json_lines(*[{"user": 1, "item": 3}] * 1200, late).encode())
    log = read(content)
    assert len(log.user) == 1201 and log.item_ids.tolist() == ["2", "3"]
    assert {name: own[-1] for name, own in log.values.items()} == {
        "like": 1,
        "rating": 4,
        "event": 1,
    }
    log = read(content, as_is=True)
    assert not log.values and "'like'" in found(log, "late_keys")[0]["message"]


@pytest.mark.usefixtures("small_blocks")
def test_json_lines_keep_their_values_and_account_for_what_is_not_read(read):
    records = [{"user": 2**70 + i, "item": "x", "clicked": i % 2 == 0} for i in range(400)]
    records[1] = {"clicked": float("nan"), "item": " \ud83d", "user": 7, "seen": {"a": [1]}}
    records[2] = {"user": None, "item": "x"}
    content = json_lines(*records, {"user": 7, "item": "x", "like": 1}) + '[1]\n{"user": 7, "it'
    log = read(content, separator=";")
    assert log.user_ids[log.user[:2]].tolist() == [str(2**70), "7"]
    assert log.item_ids.tolist() == ["\\ud83d", "x"]
    assert log.values["click"][:4].tolist() == [1, 0, 0, 1]
    assert [found(log, code)[0]["lines"] for code in ("missing", "not_json")] == [[3], [402, 403]]
    for code, name in ("unused_columns", "seen"), ("unused_setting", "sep"):
        assert name in found(log, code)[0]["message"]


AMBIGUOUS = [
    (column("date", ["02/01/2024", "01/02/2024"]), "on line 2", "date_format", "%d/%m/%Y"),
    (column("date", ["13/01/2024", "01/13/2024"]), "mixes", "date_format", "%d/%m/%Y"),
    (column("date", ["01.05.2024", "02.03.2024"]), "month first", "date_format", "%d.%m.%Y"),
    (column("date", ["23/11/28", "23/12/01"]), "year first", "date_format", "%y/%m/%d"),
    (column("date", ["23.11.28", "24.01.05"]), "year first", "date_format", "%y.%m.%d"),
    (column("date", ["21-03-05", "05-03-21"]), "year first", "date_format", "%y-%m-%d"),
    (column("date", ["02012024", "01022024"]), "year last", "date_format", "%d%m%Y"),
    (column("date", ["2024年1月2日"]), "cannot be read", "date_format", "%Y年%m月%d日"),
    (column("rating", ["1,234", "2"]), "1234 or 1.234", "decimal", ","),
    (column("rating", ["1.234", "2"], ";"), "1.234 or 1234", "decimal", "."),
    (column("rating", ["good", "bad"]), "'good'", "columns", {"rating": None}),
    (column("rating", ["", ""]), "no rating", "columns", {"rating": None}),
    ("user,movie_id,book_id\n1,2,3\n", "could each be the item", "columns", {"item": "book_id"}),
    ("user,item,item\n1,2,3\n", "could each be the item", "columns", {"item": 3}),
    ("user,item,ts,time_ms\n1,a,1,9\n1,b,2,8\n", "same order", "columns", {"time": "ts"}),
    ("who,what\n1,2\n", "'who', 'what'", "columns", {"user": "WHO", "item": "what"}),
    ("1,2,3,4,5\n", "no header", "columns", {"user": 2, "item": 1, "rating": 5}),
    ("1700000000,1,2,5\n", "no header", "columns", {"user": 2, "item": 3}),
    ("ann,pear\nbob,plum\n", "header or a row", "header", False),
    ("user~item\n1~2\n", "not a log", "separator", "~"),
]  # fmt: skip


@pytest.mark.parametrize(("content", "cause", "key", "value"), AMBIGUOUS)
def test_an_ambiguity_is_refused_and_the_named_setting_settles_it(content, cause, key, value, read):
    with pytest.raises(FormatError, match=f"{cause}.*data.{key}") as error:
        read(content)
    assert error.value.key == (key,)
    assert len(read(content, **{key: value}).user)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (",,\n", "not a log"),
        (text(rows=[HEADER]), "no rows"),
        ("Dear reader\nthis is a letter.\n", "not a log"),
        ('[{"user": 1, "item": 2}]\n', "not JSON Lines"),
        ('{\n  "user": 1,\n  "item": 2\n}\n', "not JSON Lines"),
        ('{"user": {"0": 1}, "item": {"0": 2}}', "not JSON Lines"),
        ('{"user": 1, "item": 2},\n' * 2 + '{"user": 1, "item": 2}', "lines 1, 2.*object a line"),
        (bytes(range(256)), "not text"),
        (b"PK\x03\x04", "zip"),
        (b"PAR1 and no more", "Parquet"),
        (gzip.compress(text().encode(), mtime=0)[:-9], "cut short"),
        (text().encode("utf-16")[:-1], "UTF-16"),
        (text().encode("utf-32")[:-2], "Save it as UTF-8"),
        ("user,item,rating\n1,2,4,5\n", "double quotes"),
        (column("time", [1_700_000_000, 1_600_000_000_000]), "milliseconds"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_files_name(content, cause, read):
    with pytest.raises(FormatError, match=rf"log\[1\].dat: .*{cause}"):
        read(content)


@pytest.mark.parametrize(
    "format",
    [{"columns": c} for c in ({"usr": 1}, {"user": 0}, {"user": 9}, {"user": None}, {"user": "x"},
                              {"user": 1, "item": 1}, {"user": True})]
    + [{"separator": ""}, {"header": 2}, {"decimal": ";"}, {"duplicates": "x"},
       {"date_format": "dd/mm"}, {"date_format": "%Q"}],
)  # fmt: skip
def test_a_wrong_setting_is_named(format, file):
    with pytest.raises(InputError) as error:
        read_log(file(text()), validate(LogFormat, format, (), "a log"))
    assert error.value.key[:1] == tuple(format)


@pytest.mark.parametrize(
    ("content", "names", "first"),
    [
        ('movieId,title\n01,"Up, and ""away"""\n', ["movieId", "title"], ("01", 'Up, and "away"')),
        ("01::Up, up::A|B\n02::On, on::C|D\n", ["1", "2", "3"], ("01", "Up, up", "A|B")),
        ("1::\n2::On::A\n3::Up::B\n", ["1", "2", "3"], ("1", "", "")),
        ("01,Up\n02,On\n", ["1", "2"], ("01", "Up")),
        (",0,1\n7,0.5,1\n", ["1_1", "0", "1"], ("7", "0.5", "1")),
        ("k;x;x\n7; 0,5 ;\n", ["k", "x", "x_3"], ("7", "0,5", "")),
        (json_lines({"id": 7, "v": [0.5, 2]}), ["id", "v_0", "v_1"], ("7", "0.5", "2")),
        (json_lines({"id": 7, "g": ["a", "b"]}, {"t": 1}), ["id", "g", "t"], ("7", "a|b", "")),
        ("item\n7\n8\n", ["item"], ("7",)),
        (pl.DataFrame({"id": [7], "v": [[0.5, 2]]}), ["id", "v_0", "v_1"], ("7", "0.5", "2")),
    ],
)
def test_a_side_table_is_all_text(content, names, first, file):
    table = read_table(file(content))
    assert (table.columns, table.row(0)) == (names, first)


def test_a_side_table_loses_no_row_and_no_number_in_silence(file):
    with pytest.raises(FormatError, match="line 4"):
        read_table(file("id,title\n1,Up\n2,On\n3,Up, up\n"))
    with pytest.raises(FormatError, match="line 2"):
        read_table(file('{"id": 1}\n{"id": \n{"id": 3}\n'))
    with pytest.raises(FormatError, match="'x' in row 2 of column 'v'"):
        to_numbers(pl.Series("v", ["1", "x"]))
