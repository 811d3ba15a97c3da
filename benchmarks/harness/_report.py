"""Results on disk, one file each, and as lines and Markdown tables."""

import itertools
import json

_LEGEND = (
    "Times are the least of the warm calls, and are per step where there are steps. Compile is "
    "the first call less a warm one. Memory is a process's peak, the peer's over all its forms. "
    "Ratio is the peer's time over ours, and Gap the relative difference of the answers. Command "
    "is one whole `gcl-dyn` call, with the compilation cache that the Python side left; for a "
    "process it also compiles and takes one descent step a piece."
)


def save(result, folder):
    name = f"{result['case'].replace('/', '.')}.{result['size']}.json"
    (folder / name).write_text(json.dumps(result, indent=1))


def load(folder):
    """The results by case and size."""
    found = (json.loads(file.read_text()) for file in folder.glob("*.*.*.json"))
    return {(result["case"], result["size"]): result for result in found}


def failed(result):
    """An error or a disagreement. A missed goal is only reported, since times are noisy."""
    others = [*result.get("peers", ()), result.get("command", {})]
    return "error" in result or not all(o.get("gap", 0) <= result["tolerance"] for o in others)


def line(result):
    rows = [
        "; ".join(f"{name} {cell}" for name, cell in list(row.items())[2:] if cell)
        for row in _rows(result)
    ]
    head = (
        f"{result['case']}, {result['size']} ({result['wall']:.0f} s){' FAILED' * failed(result)}"
    )
    return "\n    ".join([head, *rows, *result.get("error", "").splitlines()[:-1]])


def tables(results):
    parts = [_LEGEND]
    for group, members in itertools.groupby(results, lambda r: r["case"].partition("/")[0]):
        rows = [row for result in members for row in _rows(result)]
        columns = [name for name in _COLUMNS if any(row.get(name) for row in rows)]
        cells = [[row.get(name, "").replace("|", "\\|") for name in columns] for row in rows]
        lines = (f"| {' | '.join(row)} |" for row in [columns, ["---"] * len(columns), *cells])
        parts += [f"## {group}", "\n".join(lines)]
    return "\n\n".join(parts)


_COLUMNS = "Case,Size,Compile,Run,Memory,Command,Peer,Its run,Its memory,Ratio,Gap,Goal,Notes"
_COLUMNS = _COLUMNS.split(",")


def _rows(result):
    """A row for each peer. Our own figures are in the first."""
    row = dict(Case=result["case"].partition("/")[2], Size=result["size"])
    if "error" in result:
        return [row | dict(Notes=f"FAILED: {result['error'].splitlines()[-1]}")]
    ours, tolerance = result["ours"], result["tolerance"]
    row["Compile"] = f"{max(ours['first'] - ours['seconds'] * ours['steps'], 0):.1f} s"
    row |= dict(Run=_time(ours["seconds"]), Memory=_memory(ours))
    if command := result.get("command"):
        wrong = "" if command.get("gap", 0) <= tolerance else f", {_gap(command, tolerance)}"
        row["Command"] = f"{_time(command['seconds'])}, {_memory(command)}{wrong}"
    others = [_peer(peer, ours, tolerance) for peer in result["peers"]] or [dict(Peer="no peer")]
    row |= others[0] | _goal(result["goal"], ours)
    row["Notes"] = "; ".join(filter(None, [ours["note"], row.get("Notes")]))
    return [row, *(dict(Case="", Size="") | other for other in others[1:])]


def _peer(peer, ours, tolerance):
    if "missing" in peer:
        return dict(Peer=peer["name"], Notes=f"not run: {peer['missing']}")
    forms = ", ".join(f"{name} {_time(seconds)}" for name, seconds in peer["forms"].items())
    return {
        "Peer": peer["name"],
        "Its run": _time(peer["seconds"]),
        "Its memory": _memory(peer),
        "Ratio": f"{peer['seconds'] / ours['seconds']:.3g}",
        "Gap": _gap(peer, tolerance),
        **_goal(peer["goal"], ours, peer),
        "Notes": "; ".join(filter(None, [peer["note"], forms * (len(peer["forms"]) > 1)])),
    }


def _goal(goal, ours, peer=None):
    if goal is None:
        return {}
    (kind, bound), seconds = goal, ours["seconds"]
    if kind == "seconds":
        text, met = f"{bound:g} s", seconds <= bound
    elif kind == "faster":
        text, met = f"ratio {bound:g}", peer["seconds"] / seconds >= bound
    else:
        times = seconds / peer["seconds"]
        text, met = f"{times:.2f} times its time, of at most {bound:g}", times <= bound
    return dict(Goal=f"{text}: {'met' if met else 'missed'}")


def _gap(other, tolerance):
    return f"{other['gap']:.0e}{'' if other['gap'] <= tolerance else ' DISAGREES'}"


def _time(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1e3 * seconds:.3g} ms"


def _memory(side):
    return f"{side['memory'] / 1e9:.2f} GB"
