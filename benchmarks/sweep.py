"""Time a sweep of the demo's flow beside a warm serial loop of `solve`.

python benchmarks/sweep.py [--members 64] [--repeats 3] [--vectorise | --no-vectorise] [--json]

The members are 8 seeds of the preset `drift` at several rates. Both sides get them ready built, and
each time is the least of the repeats. `compilations` counts the programs that XLA compiles in the
first sweep, and must be 1; `single_operations` are the primitives that tracing evaluates on
constants. `ratio` is the sweep's time over the loop's, and its target on a CPU is at most 1.1.
`whole_ratio` compares `experiments.sweep`, which also loads and builds, with a loop that does.
"""

import argparse
import json
import sys
import time

import jax
import numpy as np

import gcl_dyn as gcl
from gcl_dyn import analysis, experiments

SEEDS = 8
SETTINGS = [f"seeds={SEEDS}", "output.terms=false", "output.compare=[]"]


def seconds(action):
    start = time.perf_counter()
    jax.block_until_ready(action())
    return time.perf_counter() - start


def measure(size, repeats, vectorise):
    rates = np.geomspace(0.1, 1.0, size // SEEDS).tolist()

    def built():
        loaded = (experiments.load("drift", [*SETTINGS, f"policy.rate={rate}"]) for rate in rates)
        return [experiments.build(one, i) for one in loaded for i in range(SEEDS)]

    def loop(members):
        return np.stack([gcl.solve(**member).value for member in members])

    def sweep():
        return analysis.solve_many(members, vectorise=vectorise).value.values

    def whole_sweep():
        over = {"policy.rate": rates}
        return experiments.sweep("drift", over, settings=SETTINGS, vectorise=vectorise).value.values

    def listen(event, duration, fun_name="", **_):
        if event.endswith("backend_compile_duration"):
            compiled.append(fun_name.removeprefix("jit(").removesuffix(")"))

    members, compiled = built(), []
    jax.monitoring.register_event_duration_secs_listener(listen)
    cold = seconds(sweep)
    operations = sum(hasattr(jax.lax, name) for name in compiled)
    compilations = len(compiled) - operations
    serial = loop(members)
    difference = np.abs(whole_sweep().reshape(serial.shape) - serial).max() / serial.max()

    actions = dict(
        sweep=sweep,
        loop=lambda: loop(members),
        whole_sweep=whole_sweep,
        whole_loop=lambda: loop(built()),
    )
    rounds = [{name: seconds(action) for name, action in actions.items()} for _ in range(repeats)]
    best = {name: min(times[name] for times in rounds) for name in actions}
    return dict(
        device=experiments.environment()["device"],
        devices=jax.device_count(),
        members=size,
        compilations=compilations,
        single_operations=operations,
        first_sweep_seconds=cold,
        **{f"{name}_seconds": value for name, value in best.items()},
        ratio=best["sweep"] / best["loop"],
        whole_ratio=best["whole_sweep"] / best["whole_loop"],
        relative_difference=float(difference),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--members", type=int, default=64, help=f"a multiple of {SEEDS}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--vectorise", action=argparse.BooleanOptionalAction)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if arguments.members < SEEDS or arguments.members % SEEDS:
        parser.error(f"--members must be a multiple of {SEEDS}")
    found = measure(arguments.members, arguments.repeats, arguments.vectorise)
    if arguments.json:
        print(json.dumps(found, indent=2))
    else:
        for name, value in found.items():
            print(f"{name:<20} {value:{'.3g' if isinstance(value, float) else ''}}")
    return 0 if found["compilations"] == 1 and found["relative_difference"] < 1e-3 else 1


if __name__ == "__main__":
    sys.exit(main())
