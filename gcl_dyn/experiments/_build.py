"""From a resolved experiment to the arguments of `solve`."""

import contextlib
import re
import zlib
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from .._errors import InputError, count, increasing, number
from ..costs import Quadrature
from ..processes import AbstractProcess
from ._data import read
from ._keys import Kind, Registered, Table
from ._kinds import BASES, HEADS, KINDS, SHAPES, SOLVERS

Arguments = dict[str, Any]


def build(
    experiment: Table, member: int = 0, data: Any = None, process: AbstractProcess | None = None
) -> Arguments:
    """The arguments of `gcl_dyn.solve` for the seed `seed + member`, in JAX's current precision.

    `data` is what `process.path` holds, if it has been read already, and `process` the seed's
    own, if it has been built.
    """
    seed, solver = experiment["seed"] + member, experiment["solver"]
    # What needs no data comes first, so that a mistake there is reported at once.
    arguments = {
        name: _make(name, experiment[name], seed)
        for name in ("cost", "evaluation", "replay", "penalty")
        if name in experiment
    }
    arguments["policy"] = build_policy(experiment["policy"], seed)
    for i, table in enumerate(experiment["output"]["compare"]):
        build_policy(table, seed, f"output.compare[{i}]")
    arguments |= _solver(solver, seed)
    eqx.filter_eval_shape(_network, experiment["model"], seed, dict.fromkeys(SHAPES, 1))

    if process is None:
        process = build_process(experiment, seed, read(experiment) if data is None else data)
    with _naming("solver", solver):
        save_at = _save_times(solver["save_at"], process)
    if (table := solver["quadrature"]) is not None:
        with _naming("solver.quadrature", table):
            arguments["quadrature"] = Quadrature.of(process, **table)
    return arguments | dict(
        process=process,
        model=build_model(experiment, seed, shapes_of(process)),
        save_at=save_at,
        terms=experiment["output"]["terms"],
        metric=experiment["output"]["metric"],
    )


def build_process(experiment: Table, seed: int, data: Any) -> AbstractProcess:
    return _process(experiment["process"], seed, data)


def build_registered(experiment: Table) -> list[Any]:
    """The objects of the user's own classes, which the tables do not describe in full."""
    tables = [(name, experiment[name]) for name in BASES if name in experiment]
    tables += [("policy", table) for table in experiment["output"]["compare"]]
    return [
        _make(family, table, experiment["seed"])
        for family, table in tables
        if isinstance(KINDS[family][table["kind"]], Registered)
    ]


def shapes_of(process: AbstractProcess) -> Table:
    """What a model has to fit, and how the data were prepared for it, as plain data."""
    frame = eqx.filter_eval_shape(process.frame, np.int32(0), np.asarray(process.t0))
    widths = dict(features=process.features, outputs=process.outputs)
    shapes: Table = widths | dict(edge_features=frame.edge_x.shape[1], level=process.topology.level)
    while hasattr(process, "process"):
        process = process.process  # pyright: ignore[reportAttributeAccessIssue]
    if (scaling := getattr(process, "scaling", None)) is not None:
        shapes["scaling"] = {k: np.asarray(v).tolist() for k, v in vars(scaling).items()}
    order = getattr(process, "order", None)
    if order is not None and len(order) == shapes["outputs"]:
        shapes["classes"] = np.asarray(order).tolist()
    return shapes


def build_model(experiment: Table, seed: int, shapes: Table) -> Any:
    """The network, under the head that the process's labels need."""
    table, level = experiment["model"], shapes["level"]
    if level == "vertex":
        if table["head"] is not None:
            raise InputError("model.head is for labels on edges or graphs; these are on vertices.")
        return _network(table, seed, shapes)
    defaults = {name: key.default for name, key in KINDS["head"][None].keys.items()}
    head, takes = defaults | (table["head"] or {}), Kind(HEADS[level]).parameters
    with _naming("model.head", head):
        for name in sorted(head.keys() - {*takes, "width"}):
            if head[name] not in (defaults[name], list(np.atleast_1d(defaults[name]))):
                raise InputError(f"{name} does not apply to labels on each {level}.")
        width = count("width", head["width"])
    encoder = _network(table, seed, shapes | dict(outputs=width))
    given = {name: value for name, value in (head | shapes).items() if name in takes}
    with _naming("model.head", head):
        return HEADS[level](encoder, **given, key=_key(seed, "head"))


def _network(table: Table, seed: int, shapes: Table) -> Any:
    takes = KINDS["model"][table["kind"]].parameters
    return _make("model", table, seed, **{name: shapes[name] for name in SHAPES if name in takes})


def build_policy(table: Table, seed: int, where: str = "policy") -> Any:
    keyless = dict(key=None) if table.get("random_start") is False else {}
    policy = _make("policy", table, seed, where=where, **keyless)
    if table["kind"] != "game":
        return policy
    playing = [move for move in policy.moves if float(policy.radius[move]) > 0]
    if not playing or len(playing) == len(policy.moves):
        return policy
    # A move of radius 0 only adds to the weight of J in H, so it need not be compiled.
    idle = sum(float(policy.beta[move]) for move in policy.moves if move not in playing)
    beta = {move: float(policy.beta[move]) / (1 + idle) for move in playing}
    return _make("policy", table | dict(moves=playing, beta=beta), seed, where=where, **keyless)


def _process(table: Table, seed: int, data: Any, where: str = "process") -> AbstractProcess:
    if table["kind"] == "snapshots":
        return data
    if "process" in table:
        inner = _process(table["process"], seed, data, f"{where}.process")
        # A wrapped process keeps the path it has alone, so a wrapper draws from another stream.
        key = _key(seed, f"{where}.{table['kind']}")
        keyed = dict(key=key) if "key" in KINDS["process"][table["kind"]].parameters else {}
        return _make("process", table, seed, where=where, process=inner, **keyed)
    return _make("process", table, seed, *([] if data is None else [data]), where=where)


def _solver(table: Table, seed: int) -> dict[str, Any]:
    options = {name: table[name] for name in KINDS["solver"][table["kind"]].extra}
    with _naming("solver", table):
        number("rtol", table["rtol"], 0, 1, positive=True)
        number("atol", table["atol"], positive=True)
        count("max_steps", table["max_steps"])
        count("steps", 1 if table["steps"] is None else table["steps"])
    if table["kind"] in SOLVERS:
        return options | dict(solver=SOLVERS[table["kind"]]())
    augment = table["augment"] and _make("augment", table["augment"], seed, where="solver.augment")
    return options | dict(solver=_make("solver", table, seed, augment=augment))


def _save_times(save_at: Any, process: AbstractProcess) -> Any:
    """Times of the data's own, counted as the process counts."""
    if not isinstance(save_at, list):
        return save_at if save_at is None else count("save_at", save_at, 2)
    origin, times = process.outline.clock.origin, increasing("save_at", save_at)
    shifted = times - origin
    for point in process.breakpoints:  # the subtraction must not move a time off its breakpoint
        shifted[np.abs(shifted - point) <= 4 * np.spacing(np.abs(times))] = point
    slack = 4 * np.finfo(np.float32).eps * np.abs(process.breakpoints).max()
    for t in times[(shifted < process.t0 - slack) | (shifted > process.t1 + slack)][:1]:
        raise InputError(
            f"save_at has {t:.15g}, but the process runs from {origin + process.t0:.15g} to "
            f"{origin + process.t1:.15g}."
        )
    return shifted


def _make(family: str, table: Table, seed: int, *data: Any, where: str = "", **given: Any) -> Any:
    kind = KINDS[family][table.get("kind")]
    if kind.make is None:
        return None
    arguments = {name: table[name] for name in kind.keys if name not in kind.extra}
    if "key" in kind.parameters:
        arguments["key"] = _key(seed, family)
    with _naming(where or family, table):
        return kind.make(*data, **arguments | given)


def _key(seed: int, purpose: str) -> PRNGKeyArray:
    """Each table has its own stream, so runs that differ in one table are paired in the others."""
    words = np.random.SeedSequence([zlib.crc32(purpose.encode()), seed]).generate_state(2)
    return jax.random.wrap_key_data(jax.device_put(words), impl="threefry2x32")


@contextlib.contextmanager
def _naming(where: str, table: Table) -> Iterator[None]:
    """Put the table's name on a message that names only the argument."""
    try:
        yield
    except InputError as error:
        named = re.split(r"\W", str(error), maxsplit=1)[0] in table
        raise InputError(f"{where}{'.' if named else ': '}{error}") from None
