"""Many solves at once, and very long streams."""

import jax
import numpy as np

import gcl_dyn as gcl
from gcl_dyn import analysis, experiments

from ..harness import Work
from . import inputs
from .flows import described, drifting
from .learning import answer, solved

_SEEDS, _RTOL = 8, 1e-4
_DEMO = [f"seeds={_SEEDS}", "output.terms=false", "output.compare=[]"]


def _built(rates):
    loaded = (experiments.load("drift", [*_DEMO, f"policy.rate={rate}"]) for rate in rates)
    return [experiments.build(one, seed) for one in loaded for seed in range(_SEEDS)]


def sweep(folder, data, members, whole):
    """The demo's flow for 8 seeds at several rates. A `whole` sweep also loads and builds."""
    rates, compiled = np.geomspace(0.1, 1.0, members // _SEEDS).tolist(), []
    built, over = None if whole else _built(rates), {"policy.rate": rates}

    def listen(event, duration, fun_name="", **_):
        # Tracing evaluates some primitives on constants, and those are no programs of ours.
        single = hasattr(jax.lax, fun_name.removeprefix("jit(").removesuffix(")"))
        compiled.extend([fun_name] * (event.endswith("backend_compile_duration") and not single))

    def run():
        if whole:
            found = experiments.sweep("drift", over, settings=_DEMO)
        else:
            found = analysis.solve_many(built)
            if len(compiled) > 1:
                raise RuntimeError(f"The sweep compiled more than once: {compiled}")
        return dict(value=found.value.values.reshape(members, -1))

    def written(_):
        return dict(value=experiments.open_result(folder / "out").value.values.reshape(members, -1))

    jax.monitoring.register_event_duration_secs_listener(listen)
    words = ["sweep", "drift", "--out", folder / "out", "--over", f"policy.rate={rates}", "--set"]
    options = dict(command=words + _DEMO, written=written) if whole else {}
    return Work(run, given=lambda: dict(rates=rates, whole=whole), **options)


def loop(rates, whole):
    built = None if whole else _built(rates)
    return Work(lambda: dict(value=np.stack([solved(**m).value for m in built or _built(rates)])))


def seeds(folder, data, members):
    """The flow on many paths at once. Times are for one member, and the first is compared."""
    problems = [drifting(200, seed) for seed in range(members)]
    many = [problem | dict(save_at=2, rtol=_RTOL, atol=_RTOL / 100) for problem in problems]
    return Work(
        lambda: dict(value=analysis.solve_many(many).value.values[0, 0]),
        steps=members,
        given=lambda: described(**problems[0]) | dict(rtol=_RTOL),
    )


def stream(folder, data, tasks):
    """The game with a bounded memory, judged without a look back. Times are for one task."""
    key = jax.random.key(0)
    five = gcl.processes.Abrupt(gcl.processes.DriftingSBM(100, key=key), [2, 4, 6, 8])
    process = gcl.processes.Recurring(five, tasks // 5)
    model = gcl.models.GCN(process.features, [256], process.outputs, key=key)
    options = dict(replay=gcl.Reservoir(10), evaluation=gcl.Cost(memory="none"), save_at=11)
    options |= dict(policy=gcl.Game(), solver=gcl.Stackelberg("adam", 2), steps=1)
    return Work(lambda: solved(process=process, model=model, **options), answer, process.pieces)


def coauthors(folder, data, name, vertices=None, **_):
    """Coauthor Physics, or a random graph of its kind."""
    if data and vertices is None:
        return dict(path=data / "coauthor_physics")
    vertices = vertices or 34_493
    return dict(path=inputs.write_npz(folder, **inputs.words(vertices, 7 * vertices, 8415, 5, 33)))
