"""Platt scaling of each pair of classes, on decision values from cross-validation."""

import numpy as np
from scipy.special import expit

from svmqp.modelling.coupling import Sigmoids
from svmqp.modelling.voting import models_of_classes
from svmqp.multiclass.labels import Labels
from svmqp.numerics.arrays import Floats, Indices, Mask

FOLDS = 5

_NEWTON_STEPS, _HALVINGS = 100, 30
_DECREMENT = 1e-10  # Of a pair's log-loss, below which a Newton step is not worth taking.
_RIDGE = 1e-10  # Keeps the Newton system regular where all of a pair's values are equal.


def held_out_rows(labels: Labels) -> Indices:
    """The fold that holds out each row. The folds are stratified, and the same on every call."""
    random, folds = np.random.default_rng(0), np.zeros(len(labels.codes), dtype=np.intp)
    shuffled = np.concatenate([random.permutation(rows) for rows in labels.members])
    folds[shuffled] = np.arange(len(shuffled)) % FOLDS
    return folds


def fit_sigmoids(labels: Labels, values: Floats) -> Sigmoids:
    """The sigmoids that fit each row's held-out value (across) against each opponent (down)."""
    rows, count = np.concatenate(labels.members), len(labels.classes)
    codes = labels.codes[rows]
    pairs = models_of_classes(count)[codes].T.ravel()
    is_second = (np.arange(count - 1)[:, None] < codes).ravel()
    weights = labels.row_weights()[rows]
    weights = np.tile(weights / weights.mean(), count - 1)
    return Sigmoids(*_logistic_fits(pairs, values[:, rows].ravel(), is_second, weights))


def _logistic_fits(pairs: Indices, x: Floats, is_second: Mask, weights: Floats) -> Floats:
    """Each pair's slope and offset, by Newton's method with backtracking on all pairs at once."""

    def sums(terms: Floats | Mask) -> Floats:
        return np.bincount(pairs, weights * terms).astype(np.float64)

    def evaluate(line: Floats) -> tuple[Floats, Floats]:
        logits = line[0][pairs] * x + line[1][pairs]
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        return logits, sums(softplus - targets * logits)

    # Platt's targets stop short of 0 and 1, so that a separable pair has a finite slope.
    firsts, seconds = sums(~is_second), sums(is_second)
    targets = np.where(is_second, 1 - 1 / (seconds + 2)[pairs], 1 / (firsts + 2)[pairs])
    line = np.array([np.zeros(len(firsts)), np.log((seconds + 1) / (firsts + 1))])
    logits, loss = evaluate(line)
    for _ in range(_NEWTON_STEPS):
        p = expit(logits)
        error, bend = p - targets, p * (1 - p)
        gradient = np.array([sums(error * x), sums(error)])
        xx, x1, ones = sums(bend * x * x), sums(bend * x), sums(bend)
        xx, ones = xx + _RIDGE * np.where(xx > 0, xx, 1.0), ones + _RIDGE
        step = np.array(
            [x1 * gradient[1] - ones * gradient[0], x1 * gradient[0] - xx * gradient[1]]
        ) / (xx * ones - x1 * x1)
        decrement = -(gradient * step).sum(axis=0)
        lengths = (decrement > _DECREMENT * loss).astype(np.float64)
        if not lengths.any():
            break
        for _ in range(_HALVINGS):
            logits, reached = evaluate(line + lengths * step)
            if not (too_long := reached > loss - 1e-4 * lengths * decrement).any():
                break
            lengths[too_long] /= 2
        line, loss = line + lengths * step, reached
    return line
