"""What each table's `kind` stands for."""

import typing
from typing import Any

import diffrax

from .. import costs, dynamics, models, policies, processes
from .._errors import InputError
from ..costs import Cost, Quadrature
from ..processes import transforms
from ._keys import Key, Kind, Registered, Table, keys_of, parameters_of

_FILE = dict(path=Key(str), read=Key(dict[str, Any], {}))
_SOLVE = {
    name: key
    for name, key in keys_of(parameters_of(dynamics.solve)).items()
    if name in ("rtol", "atol", "save_at", "steps", "max_steps", "quadrature")
}
_DIFFRAX = (
    "Heun Midpoint Ralston Bosh3 Tsit5 Dopri5 Dopri8 ImplicitEuler Kvaerno3 Kvaerno4 Kvaerno5"
)
SHAPES = ("features", "outputs", "edge_features")
_HEAD = dict(head=Key(dict, None))
_NETWORKS = {
    "gcn": models.GCN,
    "mlp": models.MLP,
    "gat": models.GAT,
    "graphsage": models.GraphSAGE,
    "gin": models.GIN,
    "appnp": models.APPNP,
    "mpnn": models.MPNN,
    "residual-gcn": models.ResidualGCN,
}
TASKS = {
    "class-incremental": processes.ClassIncremental,
    "task-incremental": processes.TaskIncremental,
    "domain-incremental": processes.DomainIncremental,
    "time-incremental": processes.TimeIncremental,
    "class-stream": processes.ClassStream,
}
HEADS = dict(graph=models.GraphHead, edge=models.EdgeHead)
_HEAD_KEYS = {
    name: key
    for head in HEADS.values()
    for name, key in keys_of(parameters_of(head)).items()
    if name not in SHAPES
}


def _balanced(*fixed: str, **defaults: Any) -> Kind:
    return Kind(costs.Balanced, fixed, defaults=defaults)


_UNRULED = ("rule", "space", "distance")

# The first kind of each table is its default. A table with one nameless kind has no `kind` key.
KINDS: dict[str, dict[Any, Kind]] = {
    "process": {
        "drift": Kind(processes.DriftingSBM),
        "snapshots": Kind(processes.Snapshots.load, supplied=("path",), extra=_FILE),
        **{name: Kind(scenario, extra=_FILE) for name, scenario in TASKS.items()},
        "events": Kind(processes.Events, extra=_FILE),
        "links": Kind(processes.Links, extra=_FILE),
        "link-labels": Kind(processes.LinkLabels, extra=_FILE),
        "static": Kind(processes.Static, extra=_FILE),
        "verg": Kind(processes.VERG),
        "forest-fire": Kind(processes.ForestFire),
        "preferential-attachment": Kind(processes.PreferentialAttachment),
        "rotating": Kind(processes.Rotating),
        "abrupt": Kind(processes.Abrupt),
        "gradual": Kind(processes.Gradual),
        "recurring": Kind(processes.Recurring),
        "blended": Kind(processes.Blended),
        "arrivals": Kind(processes.Arrivals),
        "markov-edges": Kind(processes.MarkovEdges),
        "heat": Kind(processes.Heat),
        "kuramoto": Kind(processes.Kuramoto),
    },
    "model": {
        **{
            name: Kind(network, SHAPES, _HEAD, dict(hidden=[32]))
            for name, network in _NETWORKS.items()
        },
        # As a default, and not a key of a preset, zeros cannot outlive a change to a deep model.
        "sgc": Kind(models.SGC, SHAPES, _HEAD, dict(init="zeros")),
    },
    "head": {None: Kind(None, extra=dict(width=Key(int, 32)) | _HEAD_KEYS)},
    "cost": {None: Kind(Cost)},
    "evaluation": {None: Kind(Cost)},
    "replay": {
        "reservoir": Kind(costs.Reservoir),
        "class-balanced": _balanced("fanout", *_UNRULED, hops=0),
        "propagated": _balanced("fanout"),
        "er-gnn": _balanced("fanout", hops=0, rule="mean"),
        "subgraphs": _balanced("hops", fanout=[2, 1]),
        "centres": Kind(costs.Centres),
        "cat": Kind(costs.CaT),
        "none": Kind(None),
    },
    "penalty": {
        "ewc": Kind(costs.EWC),
        "mas": Kind(costs.MAS),
        "twp": Kind(costs.TWP),
        "lwf": Kind(costs.LwF),
        "none": Kind(None),
    },
    "policy": {
        "descent": Kind(policies.Descent),
        "game": Kind(policies.Game, extra=dict(random_start=Key(bool, False))),
        "optimal": Kind(policies.Optimal),
        "a-gem": Kind(policies.AGEM),
    },
    "solver": {
        "tsit5": Kind(None, extra=_SOLVE),
        "euler": Kind(None, extra=_SOLVE, defaults=dict(steps=100)),
        **{name.lower(): Kind(None, extra=_SOLVE) for name in _DIFFRAX.split()},
        "stackelberg": Kind(dynamics.Stackelberg, extra=_SOLVE, defaults=dict(learning_rate=0.01)),
    },
    "quadrature": {None: Kind(Quadrature.of, supplied=("process",))},
    "augment": {
        "drop-edge": Kind(transforms.DropEdge),
        "drop-node": Kind(transforms.DropNode),
        "feature-mask": Kind(transforms.FeatureMask),
        "feature-noise": Kind(transforms.FeatureNoise),
    },
    "output": {
        None: Kind(
            None,
            extra=dict(
                terms=Key(bool | typing.Literal["auto"], None),
                metric=Key(str, None),
                shifts=Key(bool, False),
                remainder=Key(bool, False),
                compare=Key(list[str | dict[str, Any]], []),
            ),
        )
    },
}
SOLVERS = {name.lower(): getattr(diffrax, name) for name in ["Euler", *_DIFFRAX.split()]}


BASES = dict(
    policy=policies.AbstractPolicy, penalty=costs.AbstractPenalty, replay=costs.AbstractReplay
)


def register(name: str, cls: type) -> None:
    """Let this process's experiments give `name` as the `kind` of a policy, penalty or replay.

    The table's other keys are the arguments of `cls`. An argument called `key` gets a random key
    that follows the seed. A file can name the kind, but only Python can register it.
    """
    families = [f for f, base in BASES.items() if isinstance(cls, type) and issubclass(cls, base)]
    if not families:
        known = ", ".join(base.__name__ for base in BASES.values())
        raise InputError(f"cls must be a subclass of one of {known}; got {cls!r}.")
    kinds = KINDS[families[0]]
    built_in = [other for other, kind in kinds.items() if not isinstance(kind, Registered)]
    if not isinstance(name, str) or name in built_in:
        raise InputError(f"name must be text, and none of {', '.join(built_in)}; got {name!r}.")
    kinds[name] = Registered(cls)


def kind_name(family: str, table: Table) -> Any:
    """The kind that a table names, or else its default."""
    default = "snapshots" if family == "process" and "path" in table else next(iter(KINDS[family]))
    return table.get("kind", default) if default else None
