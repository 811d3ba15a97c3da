import jax
import numpy as np
import pytest
import scipy.stats

import gcl_dyn as gcl
from gcl_dyn.analysis import bands, ensemble, paired, solve_many
from tests.analysis import linear

MODEL = gcl.models.SGC(2, 1, hops=1, key=jax.random.key(0))
TIMES = np.linspace(0, 2, 3)


def paths(seed, size=8, **changes):
    settings = dict(features=2, classes=0, candidates=3, pieces=1, speed=0.1) | changes
    keys = jax.random.split(jax.random.key(seed), size)
    return [gcl.processes.VERG(8, 2.0, key=key, **settings) for key in keys]


def solved(processes, rate=1.0, **options):
    return ensemble(processes, MODEL, policy=gcl.Descent(rate), save_at=TIMES, **options)


def test_members_of_different_topology_equal_lone_solves():
    processes = paths(0)
    assert not np.array_equal(processes[0].topology.senders, processes[1].topology.senders)
    members = solved(processes)
    for i in (0, 3, 7):
        lone = gcl.solve(processes[i], MODEL, save_at=TIMES)
        np.testing.assert_allclose(members.value[i], lone.value, rtol=1e-9)
        np.testing.assert_allclose(members.test_score[i], lone.scores["test"], rtol=1e-9)


def test_new_keys_and_rates_compile_nothing(compilations):
    first, processes = solved(paths(0)), paths(1)
    before = len(compilations)
    second = solved(processes, rate=0.5)
    assert len(compilations) == before
    assert (first.value[:, 0] != second.value[:, 0]).all()


def test_a_member_whose_past_is_too_coarse_is_refined():
    processes = paths(0)
    processes[2] = paths(0, speed=1.0)[2]
    lone = gcl.solve(processes[2], MODEL, save_at=TIMES)
    assert len(lone.course.problem.timeline.panels.starts) > 1
    members, calm = solved(processes), solved(paths(0))
    np.testing.assert_allclose(members.value[2], lone.value, rtol=1e-4)
    np.testing.assert_array_equal(members.value.drop_sel(member=2), calm.value.drop_sel(member=2))


def test_a_failed_member_is_reported_and_never_averaged():
    processes = paths(0)
    processes[5] = paths(0, noise=1e3, speed=0.0)[5]  # far too stiff
    with pytest.raises(gcl.SolveError, match=r"1 of 8 members failed.*member 5.*out of steps"):
        solved(processes)
    members = solved(processes, throw=False)
    assert members.successful.values.tolist() == [i != 5 for i in range(8)]
    assert members.value[5].isnull().all()
    for broken in (members, paired(solved(paths(0)), members)):
        with pytest.raises(gcl.InputError, match=r"member 5.*out of steps"):
            bands(broken)
    assert bands(members.sel(member=members.successful)).members == 7


def test_bands_are_those_of_scipy_and_pairing_narrows_them():
    moving, still = solved(paths(0)), solved(paths(0, speed=0.0))
    summary = bands(paired(moving, still), level=0.8).isel(t=0)
    test = scipy.stats.ttest_rel(moving.value[:, 0], still.value[:, 0])
    np.testing.assert_allclose([summary.mean_low, summary.mean_high], test.confidence_interval(0.8))
    differences = moving.value[:, 0] - still.value[:, 0]
    np.testing.assert_allclose([summary.low, summary.high], np.percentile(differences, [10, 90]))
    assert summary.error < bands(moving).error[0] / 2


def test_a_later_member_without_terms_is_refused():
    data = [linear.snapshots(), linear.snapshots(1)]
    data[1]["present"][1] = 0
    members = [
        dict(process=linear.process(each, "linear"), model=linear.model(), terms=True)
        for each in data
    ]
    with pytest.raises(gcl.InputError, match=r"Member 1: .* labelled mass reaches 0"):
        solve_many(members)
    with pytest.raises(gcl.InputError, match="terms must be true or false"):
        solve_many([members[0] | dict(terms="auto")])


def test_bad_input_is_named():
    with pytest.raises(gcl.InputError, match="Member 2 differs"):
        solved(paths(0, 2) + paths(0, 1, pieces=2))
    with pytest.raises(gcl.InputError, match="list of sample paths"):
        solved(paths(0)[0])
    with pytest.raises(gcl.InputError, match="1 models for 8"):
        ensemble(paths(0), [MODEL])
    members = solved(paths(0))
    with pytest.raises(gcl.InputError, match="differ along member"):
        paired(members, members.isel(member=slice(4)))
    with pytest.raises(gcl.InputError, match="name must be"):
        bands(members, "weights")
