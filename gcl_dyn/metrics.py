"""Scores of predictions, and summaries of a performance matrix.

A score takes outputs, targets and each target's weight. Classes are one-hot, and a class that may
not be predicted has a hugely negative output. A score is NaN if no target has weight, or if one
that has weight has an output that is NaN.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float

from ._arrays import Scalar, divide
from ._errors import InputError, choice, number

__all__ = [
    "accuracy",
    "anytime_performance",
    "auc",
    "average_forgetting",
    "average_performance",
    "average_precision",
    "f1",
    "forward_transfer",
    "interval",
    "learning_curve",
    "mae",
    "mrr",
    "mse",
]

Rows = Float[Array, "targets outputs"]
Weights = Float[Array, " targets"]
Matrix = Float[np.ndarray, "tasks tasks"]


def _guarded(score: Callable[..., Scalar]) -> Callable[..., Scalar]:
    """Sorting and `argmax` would turn the outputs of a diverged model into a plausible score."""

    @wraps(score)
    def checked(outputs: Rows, y: Rows, weights: Weights, *rest: Any, **named: Any) -> Scalar:
        outputs = jnp.where((weights > 0)[:, None], outputs, 0)
        found = score(outputs, y, weights, *rest, **named)
        return jnp.where(jnp.isnan(outputs).any(), jnp.nan, found)

    return checked


@_guarded
def accuracy(outputs: Rows, y: Rows, weights: Weights) -> Scalar:
    return _mean((y * _predicted(outputs)).sum(1), weights)


@_guarded
def f1(outputs: Rows, y: Rows, weights: Weights) -> Scalar:
    """The mean F1 score of the classes that have a target."""
    predicted = _predicted(outputs)
    hits, true, called = (weights @ a for a in (y * predicted, y, predicted))
    return _mean(divide(2 * hits, true + called), (true > 0).astype(hits.dtype))


@_guarded
def auc(outputs: Rows, y: Rows, weights: Weights) -> Scalar:
    """The area under the ROC curve; of each class against the rest, if there are over two."""

    def area(positive: Array, negative: Array, from_top: Callable) -> Scalar:
        beaten_by = (from_top(negative, "left") + from_top(negative, "right")) / 2
        return 1 - divide(positive @ beaten_by, positive.sum() * negative.sum())

    return _over_classes(area, outputs, y, weights)


@_guarded
def average_precision(outputs: Rows, y: Rows, weights: Weights) -> Scalar:
    """The mean precision at the positives: those of class 1, or else of each class in turn."""

    def area(positive: Array, negative: Array, from_top: Callable) -> Scalar:
        found, wrong = from_top(positive, "right"), from_top(negative, "right")
        return divide(positive @ divide(found, found + wrong), positive.sum())

    return _over_classes(area, outputs, y, weights)


@_guarded
def mrr(outputs: Rows, y: Rows, weights: Weights, negatives: int = 0) -> Scalar:
    """The mean reciprocal rank of the true class or, in runs of links, of the first in its run.

    Ties are broken at random, and the expectation is taken.
    """
    if negatives:
        scores, weights = (a.reshape(-1, 1 + negatives) for a in (_odds(outputs, 1), weights))
        true, rivals, weights = scores[:, :1], weights > 0, weights[:, 0]
    else:
        scores, rivals = outputs, True
        true = jnp.take_along_axis(outputs, y.argmax(1, keepdims=True), 1)
    above, level = (((scores > true) & rivals).sum(1), ((scores == true) & rivals).sum(1))
    harmonic = jnp.asarray(np.append(0, np.cumsum(1 / np.arange(1, scores.shape[1] + 1))), y.dtype)
    reciprocal = divide(harmonic[above + level] - harmonic[above], level.astype(y.dtype))
    return _mean(reciprocal, weights)


@_guarded
def mae(outputs: Rows, y: Rows, weights: Weights) -> Scalar:
    return _mean(jnp.abs(outputs - y).mean(1), weights)


@_guarded
def mse(outputs: Rows, y: Rows, weights: Weights) -> Scalar:
    return _mean(((outputs - y) ** 2).mean(1), weights)


class Metric(NamedTuple):
    """A score, its name in figures, and whether it is for classes, where higher is better."""

    function: Callable[..., Scalar]
    label: str
    classes: bool


METRICS = {
    "accuracy": Metric(accuracy, "accuracy", True),
    "f1": Metric(f1, "macro F1", True),
    "auc": Metric(auc, "AUC", True),
    "average-precision": Metric(average_precision, "average precision", True),
    "mrr": Metric(mrr, "mean reciprocal rank", True),
    "mae": Metric(mae, "mean absolute error", False),
    "mse": Metric(mse, "mean squared error", False),
}


def is_error(label: str) -> bool:
    """Whether lower is better for the metric with this label."""
    return any(metric.label == label and not metric.classes for metric in METRICS.values())


def chosen(name: str | None, classes: bool, ranked: bool) -> str:
    """The checked name of a metric, or the default for such targets."""
    if name is None:
        return "mrr" if ranked else "accuracy" if classes else "mse"
    if METRICS[choice("metric", name, METRICS)].classes != classes:
        fitting = ", ".join(repr(k) for k, metric in METRICS.items() if metric.classes == classes)
        kind = "classes" if classes else "real numbers"
        raise InputError(f"metric is {name!r}, but the targets are {kind}. Use one of {fitting}.")
    return name


def scorer(name: str, negatives: int = 0) -> Callable[[Rows, Rows, Weights], Scalar]:
    """The function of a metric, for targets that may come in runs with `negatives` rivals."""
    return partial(mrr, negatives=negatives) if name == "mrr" else METRICS[name].function


def average_performance(matrix: Matrix) -> float:
    """The final score, averaged over the tasks that have one."""
    return _known_mean(matrix[-1], np.nan)


def average_forgetting(matrix: Matrix) -> float:
    """The final score minus the score just after learning, averaged over all tasks but the last.

    For accuracy, negative means forgetting. With nothing to forget it is 0.
    """
    nothing = 0.0 if np.isfinite(matrix).any() else np.nan
    return _known_mean((matrix[-1] - np.diagonal(matrix))[:-1], nothing)


def anytime_performance(matrix: Matrix) -> float:
    """The average performance on the tasks so far, averaged over the ends of all tasks."""
    return _known_mean(learning_curve(matrix), np.nan)


def forward_transfer(matrix: Matrix, untrained: Float[np.ndarray, " tasks"]) -> float:
    """The score on a task just before learning it, minus that of the initial weights."""
    return _known_mean(np.diagonal(matrix, 1) - untrained[1:], np.nan)


def learning_curve(matrix: Matrix) -> Float[np.ndarray, " tasks"]:
    """After each task, the average performance on the tasks so far."""
    return np.array([_known_mean(row[: i + 1], np.nan) for i, row in enumerate(matrix)])


def time_mean(scores: Float[np.ndarray, "runs t"], times: np.ndarray) -> np.ndarray:
    """Each score stands for the time since the one before, so extra save times do not bias it."""
    spans = np.diff(times, prepend=times[0]) if len(times) > 1 else np.ones(1)
    spans = np.isfinite(scores) * spans
    total = spans.sum(1)
    return np.nansum(scores * spans, 1) / np.where(total > 0, total, np.nan)


def interval(values: Any, level: float = 0.95) -> float:
    """Half the width of Student's confidence interval for the mean; NaN for a single value."""
    values, level = np.asarray(values, float), number("level", level, 0, 1)
    if values.size < 2:
        return np.nan
    quantile = scipy.special.stdtrit(values.size - 1, (1 + level) / 2)
    return float(quantile * values.std(ddof=1) / np.sqrt(values.size))


def _known_mean(values: np.ndarray, otherwise: float) -> float:
    return float(np.nanmean(values)) if np.isfinite(values).any() else otherwise


def _mean(values: Array, weights: Array) -> Scalar:
    return jnp.where(weights.sum() > 0, divide(weights @ values, weights.sum()), jnp.nan)


def _predicted(outputs: Rows) -> Rows:
    return jax.nn.one_hot(outputs.argmax(1), outputs.shape[1], dtype=outputs.dtype)


def _odds(outputs: Rows, label: Any) -> Weights:
    """The log-odds of one class, which unlike its probability does not round to a tie."""
    others = (jnp.arange(outputs.shape[1]) != label)[None]
    return outputs[:, label] - jax.nn.logsumexp(outputs, 1, where=others)


def _over_classes(area: Callable[..., Scalar], outputs: Rows, y: Rows, weights: Weights) -> Scalar:
    def of(label: Array) -> tuple[Scalar, Array]:
        scores, order = jax.lax.sort_key_val(-_odds(outputs, label), jnp.arange(len(y)))
        positive, negative = (weights * y[:, label])[order], (weights * (1 - y[:, label]))[order]

        # Where each run of equal scores starts and ends. Searching for that takes far longer.
        place = jnp.arange(len(y) + 1)
        new = jnp.pad(scores[1:] != scores[:-1], 1, constant_values=True)
        bounds = dict(
            left=jax.lax.cummax(jnp.where(new, place, 0))[:-1],
            right=jax.lax.cummin(jnp.where(new, place, len(y)), reverse=True)[1:],
        )

        def from_top(mass: Array, side: str) -> Array:
            """The mass that scores above each target, or on the `"right"` no lower than it."""
            return jnp.pad(jnp.cumsum(mass), (1, 0))[bounds[side]]

        return area(positive, negative, from_top), (positive.sum() > 0) & (negative.sum() > 0)

    areas, defined = jax.lax.map(of, jnp.arange(int(y.shape[1] == 2), y.shape[1]))
    return _mean(areas, defined.astype(areas.dtype))
