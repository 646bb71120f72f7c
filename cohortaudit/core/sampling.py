"""Seeded randomness: feature orders for sampled audits and row weights for the bootstrap."""

import numpy as np

from cohortaudit.core.cells import Floats, Ints

BATCHES = 25


def batch_count(permutations: int) -> int:
    return min(BATCHES, permutations)


def order_batch(features: int, permutations: int, seed: int, batch: int) -> Ints:
    """One of the independent batches that the orders come in, shape (orders, features).

    Every order is uniform on its own. Within a batch they are rows of random Latin squares, so features
    lead about equally often, which removes most of the variance. Only whole batches are independent:
    standard errors come from the spread between them.
    """
    batches = batch_count(permutations)
    size = permutations // batches + (batch < permutations % batches)
    rng = np.random.default_rng([seed, batch])
    squares = []
    for done in range(0, size, features):
        names, rows, columns = (rng.permutation(features) for _ in range(3))
        squares.append(names[(rows[: size - done, None] + columns) % features])
    return np.concatenate(squares)


def replicate_weights(counts: Floats, seed: int, replicates: range) -> Floats:
    """Bayesian-bootstrap weights, shape (units, replicates), for units of `counts` identical rows.

    The Exponential(1) weights of k rows sum to one Gamma(k) draw. Replicate b reads its own stretch of
    the seed's stream, so it is the same whichever shard draws it.
    """
    bits = np.random.Philox(seed)
    rng, state = np.random.Generator(bits), bits.state
    weights = np.empty((len(replicates), len(counts)))
    for row, replicate in zip(weights, replicates, strict=True):
        state["state"]["counter"][3] = replicate
        bits.state = state
        rng.standard_gamma(counts, out=row)
    return np.ascontiguousarray(weights.T)
