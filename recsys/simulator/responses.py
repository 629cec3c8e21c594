"""A model of how a user responds to an item that is shown, fitted on a log.

Stage one gives each user, item and feature value a shrunk effect on each response's log-odds.
Stage two lets the responses inform each other, adds taste and popularity, and calibrates. It is
fitted on the latest rows, against a stage one that has not seen them.
"""

from collections.abc import Mapping

import numpy as np

from rlbuf.core.data import Array, kernel
from rlbuf.core.errors import FormatError
from rlbuf.core.progress import report

from ..logs.neighbours import Neighbours, unit_scale
from ..reading import Log
from ..reading.names import RESPONSES
from .taste import Surprises

TOPICS = 16
Features = tuple[Mapping[str, Array], Mapping[str, Array]]
"""The users' and the items' columns of codes."""
SURE = 1.5
"""The standard errors by which a taste must lower the log loss. Chance does so 1 in 700 times."""

_CALIBRATION_SHARE = 0.2
_PASSES = 5
_ROWS_AT_ONCE = 1 << 18
# Precisions of the Gaussian priors: on a user's or item's effect, a feature's, and stage two's.
_OWN_PRIOR, _FEATURE_PRIOR, _MIX_PRIOR = 2.0, 50.0, 20.0


def sigmoid(logits: Array) -> Array:
    chances: Array = 0.5 + 0.5 * np.tanh(0.5 * logits)
    return chances


def responses_of(log: Log, fitted: Array) -> dict[str, Array]:
    """Whether each row had each response. A rating at or above the mean counts as a like."""
    found = {name: log.values[name] > 0 for name in RESPONSES if name in log.values}
    if "rating" in log.values and "like" not in found:
        found["like"] = log.values["rating"] >= log.values["rating"][fitted].mean()
    if not found.keys() - {"hate"}:
        raise FormatError("it has no clicks, likes or ratings, so nothing says what users want")
    return {name: found[name] for name in RESPONSES if name in found}


@kernel
def _newton_step(codes: Array, labels: Array, prior: float, logits: Array, effects: Array) -> None:
    """Improve the effects of one column's values, and keep the rows' logits up to date."""
    slopes, curves = -prior * effects, np.full(effects.shape, prior)
    for row in range(len(codes)):
        for k in range(labels.shape[1]):
            chance = 1 / (1 + np.exp(-logits[row, k]))
            slopes[codes[row], k] += labels[row, k] - chance
            curves[codes[row], k] += chance * (1 - chance)
    for code in range(len(effects)):
        for k in range(labels.shape[1]):
            slopes[code, k] = min(max(slopes[code, k] / curves[code, k], -1.0), 1.0)
            effects[code, k] += slopes[code, k]
    for row in range(len(codes)):
        for k in range(labels.shape[1]):
            logits[row, k] += slopes[codes[row], k]


def _unit(vectors: Array) -> Array:
    scaled: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return scaled.astype(np.float32)


class _Traits:
    """Stage one. Rows of the tables are users, and items numbered from 1."""

    def __init__(self, log: Log, rows: Array, labels: Array, features: Features) -> None:
        user, item, labels = log.user[rows], log.item[rows] + 1, labels[rows]
        sizes = (len(log.user_ids), len(log.item_ids) + 1)
        rates = (labels.sum(0) + 0.5) / (len(rows) + 1)
        self.base = base = np.log(rates / (1 - rates))
        logits = np.tile(base, (len(rows), 1))
        blocks = [
            (side, codes, prior, np.zeros((codes.max() + 1, len(base))))
            for side in (1, 0)
            for codes, prior in (
                *((codes, _FEATURE_PRIOR) for codes in features[side].values()),
                (np.arange(sizes[side]), _OWN_PRIOR),
            )
        ]
        for done, (side, codes, prior, effects) in enumerate(blocks * _PASSES):
            report("fitting tastes", done / (len(blocks) * _PASSES))
            _newton_step(codes[(user, item)[side]].astype(np.int64), labels, prior, logits, effects)
        self.users, self.items = (
            np.sum([effects[codes] for own, codes, _, effects in blocks if own == side], 0)
            for side in (0, 1)
        )

        positives = np.flatnonzero(labels[:, 0])
        positives = positives[np.argsort(user[positives], kind="stable")]
        neighbours = Neighbours(item[positives], user[positives], sizes[1], window=10)
        topics = _unit(neighbours.embeddings(TOPICS + 1)[:, :TOPICS])
        tastes = np.zeros((sizes[0], TOPICS), np.float32)
        for start in range(0, len(positives), _ROWS_AT_ONCE):
            report("describing users", start / len(positives))
            some = positives[start : start + _ROWS_AT_ONCE]
            np.add.at(tastes, user[some], topics[item[some]])
        self._likings, self.topics, self.counts = _unit(tastes), topics, neighbours.counts
        self._columns, self._rows = features[1], (user, item, labels[:, 0])

    def take_taste(self, source: str | None) -> Surprises:
        """From "responses", "topics" or "feature NAME". With none, only the liked topics count."""
        (user, item, label), rates = self._rows, sigmoid(self.base[0] + self.items[:, 0])
        surprises = Surprises(user, 2 * item + label, rates, len(self.users))
        self.vectors, self.tastes = self.topics, self._likings
        if source:
            vectors = surprises.factors(TOPICS) if source == "responses" else self.topics
            if source.startswith("feature "):
                vectors = np.eye(TOPICS)[self._columns[source.removeprefix("feature ")]]
            centred = (vectors - vectors[item].mean(0)).astype(np.float32)
            centred[0] = 0
            self.vectors = unit_scale(centred, self.counts)
            self.tastes = surprises.profiles(self.vectors)["taste"]
        return surprises

    def inputs(self, user: Array, item: Array) -> Array:
        affinity = np.einsum("ij,ij->i", self.tastes[user], self.vectors[item])
        effects, popularity = (self.users[user], self.items[item]), np.log1p(self.counts[item])
        return np.column_stack([*effects, affinity, popularity, np.ones(len(user))])


def _fit_mix(inputs: Array, labels: Array, start: Array) -> Array:
    """Logistic regression by Newton's method, pulled towards `start`. The last input is 1."""
    prior = np.append(np.full(len(start) - 1, _MIX_PRIOR), 1.0)
    weights = start.copy()
    for _ in range(12):
        chances = sigmoid(inputs @ weights)
        slope = inputs.T @ (labels - chances) - prior * (weights - start)
        curve = (inputs.T * (chances * (1 - chances))) @ inputs + np.diag(prior)
        step = np.linalg.solve(curve, slope)
        weights += step / max(1.0, np.abs(inputs @ step).mean())
    return weights


def _best_taste(
    trial: _Traits, sources: list[str], user: Array, item: Array, labels: Array, start: Array
) -> str | None:
    """The source that best predicts these later rows, if it beats having none."""
    losses, best, most = {}, None, 0.0
    for source in (None, *sources):
        trial.take_taste(source)
        weights = _fit_mix(inputs := trial.inputs(user, item), labels, start)
        losses[source] = np.bincount(user, np.logaddexp(0, inputs @ weights * (1 - 2 * labels)))
        gains = (losses[None] - losses[source]) * (weights[-3] > 0)
        if gains.sum() > max(most, SURE * np.linalg.norm(gains)):
            best, most = source, gains.sum()
    return best


def _by_user(users: Array) -> Array:
    """An order of rows in which all users' histories start and end together."""
    grouped = np.argsort(users, kind="stable")
    places = np.argsort(grouped) - users[grouped].searchsorted(users)
    return np.argsort((places + 0.5) / np.bincount(users)[users], kind="stable")


def area_under_curve(scores: Array, labels: Array) -> float | None:
    """The chance that a positive row outscores a negative one, with ties as halves."""
    negatives = np.sort(scores[~labels])
    if not len(negatives) or not labels.any():
        return None
    below = sum(negatives.searchsorted(scores[labels], side).mean() for side in ("left", "right"))
    return float(below / 2 / len(negatives))


def _checked(chances: Array, labels: Array) -> dict[str, float | None]:
    predicted, observed = float(chances.mean(dtype=float)), float(labels.mean())
    auc = area_under_curve(chances, labels)
    return {"auc": auc, "predicted_rate": predicted, "observed_rate": observed}


class ResponseModel:
    """Fitted on all but the last `held_out` of the rows by time, and scored on those.

    Items are numbered from 1. Newcomers' rows cannot test a taste: where most of the latest rows
    are theirs, each user's own last rows are held out.
    """

    def __init__(
        self, log: Log, features: Features, held_out: float, has_taste: bool = False
    ) -> None:
        users = log.user[order := log.by_time()]
        before, after = np.split(users, [int((1 - _CALIBRATION_SHARE) * len(users))])
        self.split = "user" if has_taste and np.isin(after, before).mean() < 0.5 else "time"
        order = order[_by_user(users)] if self.split == "user" else order
        self.fitted, unseen = np.split(order, [len(order) - round(held_out * len(order))])
        early, late = np.split(self.fitted, [round((1 - _CALIBRATION_SHARE) * len(self.fitted))])
        if not len(late):
            raise FormatError("it has too few rows to fit a model of responses on")
        responses = responses_of(log, self.fitted)
        self.names, count = list(responses), len(responses)
        self.labels = np.column_stack(list(responses.values()))

        trial = _Traits(log, early, self.labels, features)
        starts = np.column_stack([np.eye(count), np.eye(count), np.zeros((count, 2)), trial.base])
        later, self.taste = (log.user[late], log.item[late] + 1), None
        if has_taste:
            sources = ["responses", "topics", *(f"feature {name}" for name in features[1])]
            self.taste = _best_taste(trial, sources, *later, self.labels[late, 0], starts[0])
        trial.take_taste(self.taste)
        inputs = trial.inputs(*later)
        mix = np.zeros_like(starts.T, order="C")
        for k in range(count):
            report("fitting the simulator", k / count)
            mix[:, k] = _fit_mix(inputs, self.labels[late, k], starts[k])

        traits = _Traits(log, self.fitted, self.labels, features)
        self.surprises = traits.take_taste(self.taste)
        self.tastes, self.topics, self.counts = traits.tastes, traits.topics, traits.counts
        self.vectors = traits.vectors
        # On the trial's scale, since the counts have grown with the rows.
        popularity = np.log1p(traits.counts * (len(early) / len(self.fitted)))[:, None] * mix[-2]
        self.user_logits = (traits.users @ mix[:count]).astype(np.float32)
        self.item_logits = (traits.items @ mix[count:-3] + popularity + mix[-1]).astype(np.float32)
        self.affinity_weights = mix[-3].astype(np.float32)

        chances = self.chances(log.user[unseen], log.item[unseen, None] + 1)[:, 0]
        pairs = zip(self.names, chances.T, self.labels[unseen].T, strict=True)
        self.scores = {name: _checked(own, seen) for name, own, seen in pairs if len(seen)}

    def chances(self, users: Array, items: Array) -> Array:
        """(rows, items, responses), for a user and some items in each row."""
        affinity = self.vectors[items] @ self.tastes[users, :, None]
        own = self.user_logits[users, None] + self.item_logits[items]
        return sigmoid(own + affinity * self.affinity_weights)
