import itertools

import jax
import numpy as np
import pytest
import scipy.special
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from gcl_dyn import InputError, metrics

SEEDS = st.integers(0, 2**32 - 1)
quick = settings(max_examples=40, deadline=None, derandomize=True)
COMPILED = {name: jax.jit(metrics.scorer(name)) for name in metrics.METRICS}


def sample(seed, classes):
    """Few distinct rows, so that scores tie; some weights are 0, and some classes are masked."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(4, classes))
    rows[0] = 0
    rows[:, rng.permutation(classes)[: rng.integers(classes)]] = -1e30
    weights = rng.choice([0, 0.5, 1, 3], 12) * (rng.random() < 0.9)
    return rows[rng.integers(4, size=12)], rng.integers(classes, size=12), weights


def mean(values, weights=None):
    weights = np.ones(len(values)) if weights is None else weights
    return np.average(values, weights=weights) if weights.sum() else np.nan


def accuracy(outputs, labels, weights):
    return mean(outputs.argmax(1) == labels, weights)


def f1(outputs, labels, weights):
    def of(label):
        called, true = outputs.argmax(1) == label, labels == label
        hits = weights[called & true].sum()
        return hits and 2 / (weights[called].sum() / hits + weights[true].sum() / hits)

    return mean([of(label) for label in set(labels[weights > 0])])


def against_the_rest(area):
    def score(outputs, labels, weights):
        outputs, labels, weights = (a[weights > 0] for a in (outputs, labels, weights))
        chances, classes = scipy.special.softmax(outputs, 1), outputs.shape[1]
        wanted = [c for c in range(classes == 2, classes) if 0 < (labels == c).sum() < len(labels)]
        return mean([area(chances[:, c], labels == c, weights) for c in wanted])

    return score


def auc(scores, true, weights):
    wins = (1 + np.sign(scores[true, None] - scores[~true])) / 2
    return mean(wins.ravel(), np.outer(weights[true], weights[~true]).ravel())


def average_precision(scores, true, weights):
    return mean(
        [mean(true[scores >= s], weights[scores >= s]) for s in scores[true]], weights[true]
    )


def reciprocal_rank(scores, true):
    """The mean over every way to break ties."""
    orders = map(np.array, itertools.permutations(range(len(scores))))
    ranked = (order[np.argsort(-scores[order], stable=True)].tolist() for order in orders)
    return np.mean([1 / (1 + order.index(true)) for order in ranked])


def mrr(outputs, labels, weights):
    return mean(list(map(reciprocal_rank, outputs, labels, strict=True)), weights)


DEFINITIONS = {
    "accuracy": accuracy,
    "f1": f1,
    "auc": against_the_rest(auc),
    "average-precision": against_the_rest(average_precision),
    "mrr": mrr,
}


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", DEFINITIONS)
@quick
@given(seed=SEEDS)
def test_scores_of_classes_match_their_definitions(name, classes, seed):
    outputs, labels, weights = sample(seed, classes)
    y = np.eye(classes)[labels] * ((weights > 0) | (seed % 2 == 0))[:, None]  # or have no label
    expected = DEFINITIONS[name](outputs, labels, weights)
    np.testing.assert_allclose(COMPILED[name](outputs, y, weights), expected, atol=1e-12)


ranked = jax.jit(metrics.scorer("mrr", negatives=3))


@quick
@given(seed=SEEDS)
def test_a_link_is_ranked_among_the_rivals_of_its_run_that_have_weight(seed):
    outputs, _, weights = sample(seed, 2)
    scores = scipy.special.softmax(outputs, 1)[:, 1].reshape(3, 4)
    runs = [(s[w > 0], w[0]) for s, w in zip(scores, weights.reshape(3, 4), strict=True) if w[0]]
    expected = mean([reciprocal_rank(s, 0) for s, _ in runs], np.array([w for _, w in runs]))
    found = ranked(outputs, np.eye(2)[[1, 0, 0, 0] * 3], weights)
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(("name", "power"), [("mae", 1), ("mse", 2)])
@quick
@given(seed=SEEDS)
def test_errors_are_means_over_outputs_and_weighted_targets(name, power, seed):
    outputs, y = np.random.default_rng(seed).normal(size=(2, 12, 3))
    weights = sample(seed, 2)[2]
    expected = mean((np.abs(outputs - y) ** power).ravel(), weights.repeat(3))
    np.testing.assert_allclose(COMPILED[name](outputs, y, weights), expected)


def test_confident_outputs_do_not_round_to_a_tie():
    outputs = np.stack([np.zeros(12), 1000 + np.arange(12.0)], axis=1)
    assert COMPILED["auc"](outputs, np.eye(2)[np.arange(12) // 6], np.ones(12)) == 1


@pytest.mark.parametrize("name", metrics.METRICS)
def test_an_output_that_is_no_number_spoils_the_score_only_if_it_counts(name):
    outputs, y = np.random.default_rng(0).normal(size=(12, 2)), np.eye(2)[np.arange(12) % 2]
    broken, weights = outputs.copy(), np.append(0, np.ones(11))
    broken[0] = np.nan
    assert COMPILED[name](broken, y, weights) == COMPILED[name](outputs, y, weights)
    assert np.isnan(COMPILED[name](broken, y, np.ones(12)))


def test_summaries_of_a_matrix():
    matrix = np.array([[0.9, 0.3, 0.1], [0.7, 0.8, 0.4], [0.5, 0.6, 1.0]])
    assert metrics.average_performance(matrix) == pytest.approx(0.7)
    assert metrics.average_forgetting(matrix) == pytest.approx(-0.3)
    assert metrics.learning_curve(matrix) == pytest.approx([0.9, 0.75, 0.7])
    assert metrics.anytime_performance(matrix) == pytest.approx(2.35 / 3)
    assert metrics.forward_transfer(matrix, np.array([0.5, 0.2, 0.1])) == pytest.approx(0.2)
    matrix[:, 1] = np.nan  # a task without test data
    assert metrics.average_performance(matrix) == pytest.approx(0.75)
    assert metrics.average_forgetting(matrix) == pytest.approx(-0.4)
    assert metrics.average_forgetting(matrix[:1, :1]) == 0
    failed = np.full((2, 2), np.nan)
    summaries = metrics.average_performance, metrics.average_forgetting, metrics.anytime_performance
    assert np.isnan([summary(failed) for summary in summaries]).all()


@quick
@given(seed=SEEDS, tasks=st.integers(1, 6))
def test_the_final_score_is_what_was_learnt_plus_what_was_forgotten(seed, tasks):
    matrix = np.random.default_rng(seed).random((tasks, tasks))
    forgotten = metrics.average_forgetting(matrix) * (tasks - 1) / tasks
    assert metrics.average_performance(matrix) == pytest.approx(matrix.trace() / tasks + forgotten)


@quick
@given(seed=SEEDS, size=st.integers(2, 30), level=st.floats(0.5, 0.999))
def test_the_interval_is_students(seed, size, level):
    values = np.random.default_rng(seed).normal(size=size)
    low, high = scipy.stats.ttest_1samp(values, 0).confidence_interval(level)
    assert metrics.interval(values, level) == pytest.approx((high - low) / 2)


def test_an_interval_needs_two_values_and_a_fraction():
    assert np.isnan(metrics.interval([1.0]))
    with pytest.raises(InputError, match="level must be between 0 and 1"):
        metrics.interval([1.0, 2.0], 95)


def test_the_metric_must_suit_the_targets():
    kinds = (True, False), (True, True), (False, False)
    assert [metrics.chosen(None, *kind) for kind in kinds] == ["accuracy", "mrr", "mse"]
    with pytest.raises(InputError, match="Use one of 'mae', 'mse'"):
        metrics.chosen("f1", False, False)
    with pytest.raises(InputError, match="must be one of"):
        metrics.chosen("recall", True, False)
