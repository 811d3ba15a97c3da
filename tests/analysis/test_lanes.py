"""The batching itself, on a function that compiles at once."""

from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import Mesh

from gcl_dyn.analysis import _capacity, _lanes

TABLE = np.arange(1000.0)


@jax.jit
def function(member):
    return member["table"] * member["scale"] + jax.random.key_data(member["key"])[-1]


def lanes(size, width, vectorise=False, table=lambda i: TABLE.copy()):
    members = [
        dict(table=table(i), scale=np.array(i / 2), key=jax.random.key(i)) for i in range(size)
    ]
    mesh = Mesh(np.array(jax.devices()), ("members",))
    return _lanes.Lanes(function, members, ["table"], mesh, vectorise, width)


@given(st.lists(st.integers(0, 6), min_size=1), st.sampled_from([1, 3]), st.booleans())
def test_any_members_in_any_order_and_any_width(chosen, width, vectorise):
    found = lanes(7, width, vectorise)(np.array(chosen))
    np.testing.assert_array_equal(found, [TABLE * i / 2 + i for i in chosen])


def test_a_shared_array_is_held_once_only_if_all_agree():
    assert lanes(3, 3).program.stacked == (True, True, False)
    differing = lanes(3, 3, table=lambda i: TABLE + (i == 2))
    np.testing.assert_array_equal(differing(np.arange(3))[:, 0], [0, 1, 3])


@pytest.mark.parametrize(("room", "width"), [(1e9, 20), (10.5 * TABLE.nbytes, 4), (1, 1)])
def test_chunks_shrink_until_they_fit(room, width):
    with mock.patch.object(_lanes, "capacity", return_value=room):
        fitted = lanes(20, None, vectorise=True)
    assert width / 2 < fitted.width <= width
    np.testing.assert_array_equal(fitted(np.arange(20))[:, 0], np.arange(20))


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "4096"}),
        ("5:cpu:/a\n4:memory:/out/of/sight", {"memory/memory.limit_in_bytes": "4096"}),
    ],
)
def test_a_containers_limit_counts(tmp_path, groups, limits):
    for name, text in (limits | dict(groups=groups)).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    mesh = Mesh(np.array(jax.devices("cpu")[:1]), ("members",))
    with mock.patch.multiple(_capacity, _GROUPS=tmp_path / "groups", _MOUNT=tmp_path):
        assert _capacity.capacity(mesh) == 4096


def test_executables_are_dropped_after_many_structures():
    with (
        mock.patch.multiple(_lanes, _MOST_PROGRAMS=2, _programs=set()),
        mock.patch.object(jax, "clear_caches") as clear,
    ):
        for length, drops in [(1, 0), (2, 0), (1, 0), (3, 1)]:
            lanes(1, 1, table=lambda i, length=length: jnp.asarray(TABLE[:length]))
            assert clear.call_count == drops
