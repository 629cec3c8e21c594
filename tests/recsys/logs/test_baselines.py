import numpy as np
import pytest
from numpy.testing import assert_allclose

from rlbuf.recsys.logs import synthetic
from rlbuf.recsys.logs.baselines import Baselines
from rlbuf.recsys.logs.frames import from_columns
from rlbuf.recsys.logs.histories import Part
from rlbuf.recsys.logs.preparing import prepare
from rlbuf.recsys.settings import LogTaskSettings


def prepared(columns, split="leave_one_out"):
    sizes = {"frame_size": 3, "embedding_size": 4}
    data = LogTaskSettings(path="", split=split, positive="all", seed=0, **sizes)
    return prepare(from_columns(columns), data, None)


def trained_lists(histories):
    kept = histories.part == Part.TRAIN
    return [histories.item[kept & (histories.user == user)] for user in np.unique(histories.user)]


def past_of(histories, row):
    return histories.item[:row][histories.user[:row] == histories.user[row]]


def test_leave_one_out_tests_on_the_last_item_and_validates_on_the_one_before():
    histories = prepared({"user": list("aaaaabbb"), "item": list("vwxyzwvx")})
    assert histories.part.tolist() == [0, 0, 0, 1, 2, 0, 1, 2]
    assert histories.cases(Part.TEST, 1).tolist() == [4, 7]


def test_recency_knn_weighs_followers_by_distance_and_the_history_by_age():
    histories = prepared(synthetic.generate(users=20, items=40, rows=300))
    rows, size = histories.cases(Part.TEST, 1), len(histories.item_ids)
    follows, counts = np.zeros((size, size)), np.zeros(size)
    for items in trained_lists(histories):
        for at, item in enumerate(items):
            counts[item] += 1
            for gap, later in enumerate(items[at + 1 : at + 8]):
                follows[item, later] += 0.5**gap
                follows[later, item] += 0.3 * 0.5**gap
    follows /= np.outer((counts + 1) ** 0.5, (counts + 1) ** 0.25)
    expected = [
        sum(0.3**age * follows[item] for age, item in enumerate(past_of(histories, row)[:-5:-1]))
        for row in rows
    ]
    settings = {"distance": 0.5, "backward": 0.3, "damping": 0.25, "evenness": 0.5}
    found = Baselines(histories, False, lambda: None).by_votes("recency_knn", rows, 0.3, **settings)
    assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("users", [12, 90])
def test_ease_is_the_closed_form_with_more_users_or_more_items(users):
    histories = prepared(synthetic.generate(users=users, items=40, rows=12 * users))
    rows, eye = histories.cases(Part.TEST, 1), np.eye(len(histories.item_ids))
    seen = np.array([eye[items].max(0, initial=0) for items in trained_lists(histories)])
    inverse = np.linalg.inv(seen.T @ seen + 5 * eye)
    given = np.array([eye[past_of(histories, row)].sum(0) for row in rows])
    found = Baselines(histories, False, lambda: None).by_votes("ease", rows, 1, l2=5)
    assert_allclose(found, given @ (eye - inverse / inverse.diagonal()), atol=1e-4)


def test_tuning_finds_the_best_of_a_grid():
    baselines = Baselines(prepared(synthetic.generate(20, 40, 300)), False, lambda: None)

    def merit(scorer):
        return -abs(scorer.keywords["l2"] - 500) - abs(scorer.keywords["recency"] - 0.7)

    assert baselines.tuned("ease", merit)[1] == {"recency": 0.7, "l2": 500}
