"""Static data with labels on its vertices, edges or graphs, in one form on the host."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jraph
import numpy as np
import scipy.sparse
from jaxtyping import Bool, Int

from ..._errors import InputError, count, flag
from ..._sorting import grouped, pair_codes
from ...graphs import EDGE_FIELDS, SPLITS, check_arrays, graph_fields

Data = jraph.GraphsTuple | list[jraph.GraphsTuple]
# A value for each target: the values themselves, a column of the features, or a key of `globals`.
Column = int | str | Sequence[float] | np.ndarray
Labels = int | str | Sequence[int] | np.ndarray


class Labelled(NamedTuple):
    """The checked `fields` of one graph, in which `y` and the splits have a row for each target.

    `sizes` holds the vertex and edge counts of a list of graphs, and `about` their `globals`.
    `names` has the data's own value for each class, where that is not its number.
    """

    level: str
    fields: dict[str, Any]
    about: list[Any]
    sizes: Int[np.ndarray, "2 graphs"] | None = None
    names: np.ndarray | None = None

    @property
    def y(self) -> np.ndarray:
        return self.fields["y"]

    @property
    def known(self) -> Bool[Any, " targets"]:
        """Which targets have a label."""
        return self.y >= 0 if self.y.ndim == 1 else ~np.isnan(self.y).any(1)

    @property
    def classes(self) -> int | None:
        return int(self.y.max(initial=-1)) + 1 if self.y.ndim == 1 else None

    def replace(self, **fields: Any) -> Labelled:
        return self._replace(fields=self.fields | fields)

    def units(self) -> Int[np.ndarray, " targets"]:
        """The first target that is the same thing as each: an edge is the same both ways."""
        if self.level != "edge":
            return np.arange(len(self.y))
        ends = self.fields["senders"], self.fields["receivers"]
        _, first, unit = grouped(pair_codes(*ends, self.fields["x"].shape[0]))
        return first[unit]

    def take(self, name: str, column: Column) -> tuple[np.ndarray, Labelled]:
        """A finite number for each target, and the data without it among the inputs."""
        values, rest = self._column(name, column)
        if values.shape != self.y.shape[:1] or values.dtype.kind not in "iufb":
            raise InputError(
                f"{name} must be one number for each {self.level}, {len(self.y):,} in all; got "
                f"{values.dtype} of shape {values.shape}."
            )
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            raise InputError(f"{name} must be finite, but {name}[{row}] is {values[row]}.")
        return values, rest

    def _column(self, name: str, column: Any) -> tuple[np.ndarray, Labelled]:
        if isinstance(column, str):
            return np.concatenate([np.atleast_1d(a) for a in _about(self.about, column)]), self
        if np.ndim(column) > 0:
            return np.asarray(column), self
        if self.level == "graph":
            raise InputError(f"{name} must be a list, or a key of the graphs' globals.")
        field = "x" if self.level == "vertex" else "edge_x"
        table = self.fields[field]
        if count(name, column, 0) >= table.shape[1]:
            raise InputError(f"{name} is column {column}, but {field} has {table.shape[1]}.")
        if field == "x" and table.shape[1] == 1:
            raise InputError(f"{name} is the only column of x, so no feature would be left.")
        values, rest = table[:, [column]], table[:, np.delete(np.arange(table.shape[1]), column)]
        values = values.toarray() if scipy.sparse.issparse(values) else values
        return values[:, 0], self.replace(**{field: rest})


def labelled(data: Any, edge_y: Labels | None, regression: bool = False) -> Labelled:
    """A column of `edge_x` holds classes, one for each distinct value, unless `regression`."""
    if flag("regression", regression) and edge_y is None:
        raise InputError("regression applies to edge_y; other labels are real if they are floats.")
    if isinstance(data, Sequence) and not isinstance(data, jraph.GraphsTuple | str):
        if edge_y is not None:
            raise InputError("edge_y labels the edges of one graph, but the data are a list.")
        return _collection(data)
    if not isinstance(data, jraph.GraphsTuple):
        raise InputError(f"data must be a graph or a list of graphs; got {type(data).__name__}.")
    fields = graph_fields(data)
    if scipy.sparse.issparse(fields["x"]):
        fields["x"] = fields["x"].tocsr()
    if edge_y is None:
        return Labelled("vertex", fields, [data.globals])
    y, rest = Labelled("edge", fields, [data.globals])._column("edge_y", edge_y)
    if regression:
        y = y.astype(float)
    elif not isinstance(edge_y, str) and np.ndim(edge_y) == 0:
        for value in y[y != np.round(y)][:1]:
            raise InputError(
                f"edge_y is a column that holds {value}, but classes are whole numbers. For real "
                "targets use regression=True, with time or domain increments."
            )
        names, y = np.unique(y, return_inverse=True)
        rest = rest._replace(names=names)
    if y.shape[:1] != fields["senders"].shape or not len(y):
        raise InputError(
            f"edge_y must have a row for each of the {len(fields['senders']):,} edges, and there "
            f"must be one; got the shape {y.shape}."
        )
    return rest.replace(**_labels("edge_y", y, {}))


def _labels(where: str, y: np.ndarray, masks: dict[str, Any]) -> dict[str, Any]:
    """Labels and splits, checked as those of as many vertices would be."""
    y = y[:, None] if y.ndim == 1 and y.dtype.kind == "f" else y
    try:
        checked = check_arrays([], [], dict(x=np.ones((len(y), 1)), y=y) | masks)
    except InputError as error:
        raise InputError(f"{where}: {str(error).replace('Vertex', 'Graph')}") from None
    return {name: checked[name] for name in ("y", *SPLITS)}


def _about(about: list[Any], name: str) -> list[Any]:
    for i, entries in enumerate(about):
        if not isinstance(entries, Mapping) or name not in entries:
            raise InputError(
                f"Graph {i} has no {name!r} in its globals; see datasets.labelled_graph."
            )
    return [entries[name] for entries in about]


def _collection(graphs: Sequence[Any]) -> Labelled:
    """The graphs side by side. They are checked together, which is far quicker than one by one."""
    if not graphs:
        raise InputError("data is an empty list; it needs at least one graph.")
    members = [_member(i, graph) for i, graph in enumerate(graphs)]
    sizes = np.array([[m["x"].shape[0], len(m["senders"])] for m in members]).T
    fields = {name: _joined(name, [m[name] for m in members]) for name in members[0]}
    owner = np.repeat(np.arange(len(graphs)), sizes[1])
    for name in ("senders", "receivers"):
        for i in owner[(fields[name] < 0) | (fields[name] >= sizes[0, owner])][:1]:
            raise InputError(f"Graph {i} has {name} outside its {sizes[0, i]} vertices.")
        fields[name] = fields[name] + (sizes[0].cumsum() - sizes[0])[owner]
    ends = fields.pop("senders"), fields.pop("receivers")
    fields = check_arrays(*ends, fields | dict(y=np.full(sizes[0].sum(), -1)))

    about = [graph.globals for graph in graphs]
    y = _joined("y", [np.reshape(y, (1, -1)) for y in _about(about, "y")])
    y = y[:, 0] if y.shape[1] == 1 else y
    given = [name for name in SPLITS if any(name in entries for entries in about)]
    masks = {name: np.hstack(_about(about, name)) for name in given}
    return Labelled("graph", fields | _labels("The graphs' globals", y, masks), about, sizes)


def _member(i: int, graph: Any) -> dict[str, Any]:
    nodes: Any = getattr(graph, "nodes", None)
    if not (isinstance(nodes, Mapping) and "x" in nodes and isinstance(graph.edges, Mapping)):
        raise InputError(f"Item {i} of data is no graph as datasets.labelled_graph makes them.")
    vertices, edges = np.shape(nodes["x"])[0], len(graph.senders)
    fields = dict(phi=np.ones(edges), edge_x=np.zeros((edges, 0))) | dict(graph.edges)
    fields = {name: fields[name] for name in EDGE_FIELDS} | dict(receivers=graph.receivers)
    present = nodes.get("present", np.ones(vertices))
    if vertices == 0:
        raise InputError(f"Graph {i} has no vertices; leave it out.")
    if len(graph.n_node) > 1 or len(present) != vertices or {*map(len, fields.values())} != {edges}:
        raise InputError(f"Graph {i} is a batch, or its arrays differ in length.")
    return fields | dict(x=nodes["x"], present=present, senders=graph.senders)


def _joined(name: str, parts: list[Any]) -> Any:
    for i, part in enumerate(parts):
        if np.shape(part)[1:] != np.shape(parts[0])[1:]:
            raise InputError(
                f"Graph {i} has {name} of shape {np.shape(part)}, which does not go with graph "
                f"0's {np.shape(parts[0])}."
            )
    if any(map(scipy.sparse.issparse, parts)):
        return scipy.sparse.vstack([scipy.sparse.csr_array(part) for part in parts], "csr")
    return np.concatenate(parts)
