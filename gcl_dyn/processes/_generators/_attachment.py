"""Rules by which each new vertex picks older ones. They are sequential, so they run on the host.

Each returns the links as rows (newer, older), in order of arrival.
"""

import itertools
import math
import random

import numpy as np
from jaxtyping import Int

from ..._errors import InputError
from .._checks import require_room

Edges = Int[np.ndarray, "edges 2"]


def forest_fire(
    rng: random.Random, vertices: int, forward: float, backward: float, capacity: int | None
) -> Edges:
    cites: list[list[int]] = [[] for _ in range(vertices)]
    cited: list[list[int]] = [[] for _ in range(vertices)]
    total, checked = 0, 2**20
    for new in range(1, vertices):
        burning = [rng.randrange(new)]
        burnt = set(burning)
        for vertex in burning:
            for neighbours, chance in ((cites[vertex], forward), (cited[vertex], backward)):
                wanted = int(math.log(1 - rng.random(), chance)) if chance > 0 else 0
                if wanted and neighbours:
                    burning += _ignite(rng, neighbours, burnt, wanted)
        cites[new] = burning
        for vertex in burning:
            cited[vertex].append(new)
        total += len(burning)
        if capacity is not None and total > capacity:
            raise InputError(
                f"capacity is {capacity:,}, but the first {new + 1:,} of {vertices:,} vertices "
                "have more edges than that. Raise it, or lower forward and backward."
            )
        if total > checked:  # fires only grow, so this is a low estimate of the final size
            require_room(vertices, 2 * total * vertices / new, 0)
            checked *= 2
    return _rows(cites)


def _ignite(rng: random.Random, neighbours: list[int], burnt: set[int], wanted: int) -> list[int]:
    """Burn up to `wanted` random neighbours that have not burnt yet, and return them."""
    caught = []
    for _ in range(len(neighbours) // 4):  # guessing saves reading all of a hub's neighbours
        if (vertex := neighbours[int(rng.random() * len(neighbours))]) not in burnt:
            burnt.add(vertex)
            caught.append(vertex)
            if len(caught) == wanted:
                return caught
    left = list(itertools.filterfalse(burnt.__contains__, neighbours))
    caught += left if len(left) <= wanted - len(caught) else rng.sample(left, wanted - len(caught))
    burnt.update(caught)
    return caught


def link_counts(vertices: int, degree: float, exponent: float) -> Int[np.ndarray, " vertices"]:
    """How many links each vertex makes, so that the total grows as `vertices ** exponent`."""
    sizes = np.arange(vertices + 1)
    totals = np.round(degree * vertices / 2 * (sizes / vertices) ** exponent)
    return np.minimum(np.maximum(np.diff(totals), 1), sizes[:-1]).astype(int)


def preferential(rng: random.Random, counts: Int[np.ndarray, " vertices"], closure: float) -> Edges:
    neighbours: list[list[int]] = [[] for _ in counts]
    made: list[list[int]] = [[]]
    stubs: list[int] = []  # each vertex, once for each of its edges
    uniform = rng.random
    for new, wanted in enumerate(counts.tolist()[1:], 1):
        chosen = list(range(new)) if wanted == new else []
        taken = set(chosen)
        while len(chosen) < wanted:
            vertex = None
            if chosen and uniform() < closure:
                vertex = _second_neighbour(rng, neighbours, chosen, taken)
            while vertex is None or vertex in taken:
                vertex = stubs[int(uniform() * len(stubs))]
            chosen.append(vertex)
            taken.add(vertex)
        for vertex in chosen:
            neighbours[vertex].append(new)
        neighbours[new] += chosen
        stubs += chosen + [new] * wanted
        made.append(chosen)
    return _rows(made)


def _second_neighbour(
    rng: random.Random, neighbours: list[list[int]], chosen: list[int], taken: set[int]
) -> int | None:
    """A random neighbour of a random neighbour, given that it is not yet linked."""
    for _ in range(8):
        around = neighbours[chosen[int(rng.random() * len(chosen))]]
        if (vertex := around[int(rng.random() * len(around))]) not in taken:
            return vertex
    # Few are left, or none: list them, with the chances that the draws above would give.
    left = [(v, 1 / len(neighbours[w])) for w in chosen for v in neighbours[w] if v not in taken]
    return rng.choices(left, [chance for _, chance in left])[0][0] if left else None


def _rows(made: list[list[int]]) -> Edges:
    newer = np.repeat(np.arange(len(made), dtype=np.int32), [len(links) for links in made])
    older = np.fromiter(itertools.chain.from_iterable(made), np.int32, len(newer))
    return np.stack([newer, older], axis=1)
