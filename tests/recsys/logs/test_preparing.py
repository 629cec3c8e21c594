import dataclasses

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

from rlbuf.buffers import Buffer, History
from rlbuf.core.errors import FormatError
from rlbuf.core.progress import reported_to
from rlbuf.recsys.logs import neighbours, ranking, synthetic
from rlbuf.recsys.logs.baselines import Baselines
from rlbuf.recsys.logs.cases import Cases
from rlbuf.recsys.logs.embedding_files import read_embeddings
from rlbuf.recsys.logs.frames import from_columns
from rlbuf.recsys.logs.histories import Part
from rlbuf.recsys.logs.preparing import in_order, prepare
from rlbuf.recsys.settings import LogTaskSettings


def prepared(columns, given=None, **changes):
    data = LogTaskSettings(path="", embedding_size=8, **{"frame_size": 3, "seed": 0} | changes)
    return prepare(from_columns(columns), data, given)


def small():
    return synthetic.generate(users=40, items=100, rows=900)


def test_rows_go_by_user_and_time_and_ties_keep_the_files_order():
    log = {"user": list("babab"), "item": list("vwxyz"), "time": [5, 9, 5, 1, 2]}
    histories = prepared(log, split="none")
    assert "".join(histories.item_ids[histories.item]) == "ywzvx"


@pytest.mark.parametrize("split", ["users", "time"])
def test_no_held_out_rating_reaches_the_training_rows_the_embeddings_or_the_counts(split):
    columns, rule = small(), {"positive": {"rating": 3}, "split": split}
    before = prepared(columns, **rule)
    held_out = in_order(from_columns(columns))[before.part != Part.TRAIN]
    columns["rating"][held_out] = 6 - columns["rating"][held_out] * 2
    after = prepared(columns, **rule)
    assert (after.reward != before.reward).any()
    steps = [dataclasses.asdict(h.steps(h.transitions(Part.TRAIN))) for h in (before, after)]
    np.testing.assert_equal(*steps)
    assert_array_equal(after.embeddings, before.embeddings)
    assert_array_equal(after.neighbours.counts, before.neighbours.counts)


def test_a_split_by_users_is_seeded_and_keeps_each_user_whole():
    first, again, other = (prepared(small(), seed=seed) for seed in (0, 0, 1))
    users = [set(first.user[first.part == part]) for part in Part]
    assert all(users) and sum(map(len, users)) == 40
    assert_array_equal(first.part, again.part)
    assert (first.part != other.part).any()


@pytest.mark.parametrize("split", ["users", "time", "leave_one_out"])
@pytest.mark.parametrize("seed", range(3))
def test_no_training_row_is_held_out_once_the_log_has_grown(split, seed):
    today = pl.DataFrame(synthetic.generate(300, 50, 3000, seed)).sort("time")
    parts = []
    for log in today.head(2000), today:
        part = np.empty(len(log), int)
        part[in_order(from_columns(log))] = prepared(log, split=split, seed=seed).part
        parts.append(part[:2000])
    assert (parts[0] > 0).any() and not parts[1][parts[0] == Part.TRAIN].any()


def test_a_split_by_time_holds_out_the_latest_rows():
    log = {"user": [0, 1] * 5, "item": list(range(10)), "time": list(range(10))}
    histories = prepared(log, split="time", held_out=0.2)
    assert histories.part.tolist() == [0, 0, 0, 1, 2] * 2
    assert histories.item[histories.part > 0].tolist() == [0] * 4, "unknown to training"


def test_rewards_and_wanted_rows_follow_what_the_log_has():
    log = {"user": [0] * 4, "item": [1, 2, 3, 4]}
    ratings, clicks = {"rating": [1, 1, 5, 5]}, {"click": [0, 1, 0, 1]}
    assert prepared(log, split="none").reward.tolist() == [1] * 4
    assert prepared(log | ratings, split="none").reward.tolist() == [-1, -1, 1, 1]
    clicked = prepared(log | clicks, split="none")
    assert clicked.reward.tolist() == clicked.positive.tolist() == [0, 1, 0, 1]
    both = prepared(log | ratings | clicks, split="none", reward={"click": 2, "rating": -1})
    assert both.reward.tolist() == [-1, 1, -5, -3]


def test_short_histories_are_left_out_and_reported():
    histories = prepared({"user": list("aaab"), "item": list("wxyz")}, split="none", min_history=2)
    assert histories.item_ids.tolist() == ["", "w", "x", "y"]
    assert "1 users" in histories.findings[0]["message"]


def test_frames_are_padded_look_their_embeddings_up_and_end_with_the_user(tmp_path):
    log = {"user": list("aaaabb"), "item": [1, 2, 3, 4, 2, 1], "rating": [1, 5, 1, 5, 1, 5]}
    histories = prepared(log, (np.array(list("1234")), np.eye(4, dtype="f")), split="none")
    buffer = Buffer(4, n_step=2, gamma=0.5, view=History(2, histories.embeddings))
    buffer.extend(histories.steps(histories.transitions(Part.TRAIN)))
    buffer.save(tmp_path / "frames.npz")
    batch = Buffer.load(tmp_path / "frames.npz").get(range(4))
    assert batch.obs["items"].tolist() == [[0, 1], [1, 2], [2, 3], [0, 2]]
    assert batch.obs["ratings"].tolist() == [[0, -1], [-1, 1], [1, -1], [0, -1]]
    assert batch.obs["embeddings"][0].tolist() == [[0, 0, 0, 0], [1, 0, 0, 0]]
    assert batch.action.argmax(1).tolist() == [1, 2, 3, 0]
    assert batch.next_obs["items"].tolist() == [[2, 3], [3, 4], [3, 4], [2, 1]]
    assert (batch.reward.tolist(), batch.discount.tolist()) == ([0.5, -0.5, 1, 1], [0.25, 0, 0, 0])


def similarities(histories):
    """The slow and obvious matrix."""
    size = len(histories.item_ids)
    pairs, counts = np.zeros((size, size)), np.zeros(size)
    for user in set(histories.user):
        items = histories.item[(histories.user == user) & (histories.part == Part.TRAIN)]
        for at, item in enumerate(items):
            counts[item] += 1
            for earlier in items[max(0, at - histories.frame_size) : at]:
                pairs[item, earlier] += 1
    return (pairs + pairs.T) / np.sqrt(np.outer(counts + 20, counts + 20))


@pytest.mark.parametrize("kept", [0, 2000, 1 << 26])
def test_item_knn_sums_the_similarities_over_the_frame(kept, monkeypatch):
    monkeypatch.setattr(neighbours, "_KEPT_SIMILARITIES", kept)
    histories = prepared(small(), positive="all")
    rows = histories.cases(Part.TEST)
    frames = histories.before(rows, 3)
    expected = similarities(histories)[histories.item[frames] * (frames >= 0)].sum(1)
    assert_allclose(Baselines(histories, False, lambda: None).item_knn(rows), expected, atol=1e-6)


def test_item_knn_walks_a_logs_rows_once_however_many_cases_it_has(monkeypatch):
    histories, walked = prepared(synthetic.generate(users=200, items=100, rows=20_000)), []
    walk, counts = neighbours._add_similarities, histories.neighbours.counts
    monkeypatch.setattr(
        neighbours, "_add_similarities", lambda *a: walked.append(counts[a[-2]].sum()) or walk(*a)
    )
    scorer = Baselines(histories, False, lambda: None).item_knn
    for rows in np.array_split(histories.cases(Part.TEST), 5):
        scorer(rows)
    assert 0 < sum(walked) <= counts.sum()


def test_embeddings_report_within_a_pass_and_come_out_the_same(monkeypatch):
    near, whole, parts = prepared(small()).neighbours, [], []
    with reported_to(lambda task, share: whole.append(share)):
        expected = near.embeddings(8)
    monkeypatch.setattr(neighbours, "_ROWS_AT_ONCE", 100)
    with reported_to(lambda task, share: parts.append(share)):
        assert_array_equal(near.embeddings(8), expected)
    assert len(parts) > 5 * len(whole) and parts == sorted(parts) and parts[-1] == 1


def test_fitted_embeddings_are_the_leading_eigenvectors():
    histories = prepared(small(), as_is=True)
    values, vectors = np.linalg.eigh(similarities(histories))
    expected = (vectors[:, -7:] * values[-7:]) @ vectors[:, -7:].T
    fitted = histories.embeddings[:, :-1] @ histories.embeddings[:, :-1].T
    assert_allclose(fitted / fitted.trace(), expected / expected.trace(), atol=1e-4)


def test_ranking_leaves_out_what_was_seen_and_counts_an_unknown_item_as_a_miss():
    log = {"user": list("aaaabbbb"), "item": list("wxyzwyx?"), "time": list(range(8))}
    histories = prepared(log, frame_size=1, split="time", held_out=0.25)
    histories.part[5] = Part.TEST
    rows = histories.cases(Part.TEST)

    def alphabetical(rows):
        return np.tile(np.float32([9, 4, 3, 2, 1]), (len(rows), 1))

    # After w, the list is x y: y is second. After w y it is x z: x is first.
    gains = Cases(histories, 2, False, 1, None).ranking_by("ranking", rows, alphabetical)[1]
    assert_allclose(gains, [1 / np.log2(3), 1, 0])


def test_diversity_is_the_mean_cosine_distance_within_a_list():
    table = np.float32([[0, 0], [2, 0], [0, 3], [-1, 0]])
    assert ranking.diversity(np.array([[1, 2, 3], [1, 2, 0]]), table) == pytest.approx(
        (4 / 3 + 1) / 2
    )


IDS, VECTORS = np.array([20, 10]), np.float32([[1, 0.5], [-2, 3]])
WRITERS = {
    "e.npz": lambda path: np.savez(path, ids=IDS.astype(str), vectors=VECTORS),
    "e.safetensors": lambda path: safetensors.numpy.save_file({"i": IDS, "v": VECTORS}, path),
    "e.csv": lambda path: path.write_text("item,a,b\n20,1,0.5\n10,-2,3\n"),
    "bare.csv": lambda path: path.write_text("20;1;0,5\n10;-2;3\n"),
    "numbered.csv": lambda path: path.write_text("item,0,1\n20,1,0.5\n10,-2,3\n"),
    "e.parquet": lambda path: pl.DataFrame({"item": IDS, "v": VECTORS}).write_parquet(path),
    "e.jsonl": lambda path: pl.DataFrame({"item": IDS, "v": VECTORS}).write_ndjson(path),
    "wide.parquet": lambda path: pl.DataFrame(
        {"i": IDS, "a": [1, -2], "b": [0.5, 3]}
    ).write_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_embeddings_come_from_any_of_the_file_forms(tmp_path, name):
    WRITERS[name](tmp_path / name)
    ids, vectors = read_embeddings(tmp_path / name)
    assert (ids.tolist(), vectors.tolist()) == (["20", "10"], VECTORS.tolist())


def test_items_without_a_given_embedding_are_reported_and_no_match_at_all_is_refused():
    log = {"user": [0, 0], "item": ["010", "20"]}
    findings = prepared(log, (IDS.astype(str), VECTORS), split="none").findings
    assert "such as '010'" in findings[0]["message"]
    with pytest.raises(FormatError, match="none of the log's items"):
        prepared(log, (np.array(["1", "2"]), VECTORS), split="none")
