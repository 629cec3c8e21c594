"""What a recommender would have earned on each row of a log that has propensities."""

from typing import ClassVar

import numpy as np

from rlbuf.core.data import Array
from rlbuf.core.errors import InputError
from rlbuf.core.progress import report
from rlbuf.training.tasks.base import Score
from rlbuf.training.tasks.estimates.intervals import mean_of
from rlbuf.training.tasks.estimates.report import Basis, described
from rlbuf.training.tasks.estimates.weighting import from_weights

from .logs import prepared_log
from .logs.preparing import check_propensities, in_order, rewards, slate_starts
from .reading import Log, LogFormat
from .recommender import Pasts, Recommender
from .settings import LogTaskSettings

MOST_POSITIONS = 1000
_PRIOR_ROWS = 20


class _MayLackUsers(LogFormat):
    """Then each row is someone new."""

    required: ClassVar = ("item",)


def _places(log: Log, order: Array, slates: Array) -> Array:
    """Of each row in its list, from 0."""
    if "position" in log.values:
        if lacking := np.count_nonzero(log.values["position"] < 0):
            raise InputError(
                f"the position is empty or negative in {lacking:,} of the log's rows. Remove those "
                "rows, or give each its position."
            )
        return np.asarray(np.unique(log.values["position"], return_inverse=True)[1][order])
    return np.asarray(np.arange(len(order)) - slates)


def _expected(items: Array, reward: Array, folds: Array, wanted: Array) -> Array:
    """The mean reward of each row's `wanted` item, among the rows of the other fold."""
    means, size = np.zeros(len(items)), max(items.max(), wanted.max()) + 1
    for own in (folds == 0, folds == 1):
        usual = reward[~own].sum() / max(np.count_nonzero(~own), 1)
        sums, counts = (np.bincount(items[~own], part, size) for part in (reward[~own], None))
        means[own] = ((sums + _PRIOR_ROWS * usual) / (counts + _PRIOR_ROWS))[wanted[own]]
    return means


def estimate(recommender: Recommender, data: LogTaskSettings, is_flattered: bool) -> Score:
    """A row counts where the policy, given the same past, has the same item at its position."""
    log = prepared_log.read(data, _MayLackUsers)
    if "propensity" not in log.values:
        raise InputError(
            f"{data.path} has no propensities: the chance that each row's item had of being shown "
            "there. Name their column in data.columns.propensity."
        )
    order, pasts = in_order(log), recommender.pasts_in(log)
    with prepared_log.blaming_data():
        check_propensities(chances := log.values["propensity"][order])
    slates = np.arange(len(order)) if (own := slate_starts(log, order)) is None else own
    if (places := _places(log, order, slates)).max() >= MOST_POSITIONS:
        raise InputError(f"{data.path} has over {MOST_POSITIONS:,} positions, which is the limit.")
    stops, slate = np.unique(slates, return_inverse=True)
    firsts, lists = pasts.firsts[pasts.firsts.searchsorted(stops, "right") - 1], []
    asked = Pasts(pasts.items, pasts.ratings, firsts, stops)
    for best, _ in recommender.recommend(asked, places.max() + 1):
        lists.append(np.pad(best, ((0, 0), (0, places.max() + 1 - best.shape[1]))))
        report("recommending", len(lists) * len(lists[0]) / len(stops))
    chosen, users = np.concatenate(lists)[slate, places], log.user[order]
    reward = rewards(log, data.reward, [0.0, 1.0])[order].astype(float)
    weights = ((chosen == pasts.items) & (chosen > 0)) / chances.astype(float)
    expected = (_expected(pasts.items, reward, users % 2, own) for own in (pasts.items, chosen))
    far = 1 - float(np.isin(chosen, pasts.items[pasts.items > 0]).mean())
    found = from_weights(weights, reward, next(expected), next(expected), far, users)
    basis = Basis(
        "weighting", mean_of(reward, None, users), np.quantile(reward, [0, 1]), len(order)
    )
    return described(found, basis, is_flattered)
