import io
import zipfile

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as hnp

import gcl_dyn as gcl
from gcl_dyn import _archive
from gcl_dyn._archive import from_arrays, pack, to_arrays, unpack


def state(seed):
    numbers = np.random.default_rng(seed).normal(size=(2, 3))
    return dict(
        weights=(jax.device_put(numbers), jax.device_put(numbers.astype(jnp.bfloat16))),
        key=jax.random.key(seed, impl="rbg"),
        count=jax.device_put(np.int32(seed)),
        name="kept",
    )


def test_a_tree_comes_back_by_name(tmp_path):
    file, saved = tmp_path / "state.npz", state(1)
    file.write_bytes(pack(dict(reversed(to_arrays(saved).items())), step=np.int64(3)))
    arrays, header = unpack(file)
    loaded = from_arrays(state(2), arrays, file)
    assert header == dict(step=3) and loaded["name"] == "kept"
    assert loaded["key"] == saved["key"] and loaded["count"] == 1
    for ours, theirs in zip(loaded["weights"], saved["weights"], strict=True):
        assert ours.dtype == theirs.dtype and ours.tobytes() == theirs.tobytes()
    np.testing.assert_array_equal(np.load(file)["['weights'][0]"], saved["weights"][0])


@given(hnp.arrays(hnp.floating_dtypes() | hnp.integer_dtypes(), hnp.array_shapes(min_dims=0)))
def test_every_bit_comes_back(array):
    back = unpack(io.BytesIO(pack(dict(a=array))))[0]["a"]
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(penalty=np.zeros(2)), r"nothing for \['penalty'\]"),
        (dict(count=None), r"int32\[\] for \['count'\], where nothing"),
        (dict(count=np.zeros(2, np.int32)), r"int32\[\] for \['count'\], where int32\[2\]"),
        (dict(count=np.float32(0)), r"where float32\[\]"),
    ],
)
def test_another_layout_is_refused_by_name(change, message):
    with pytest.raises(gcl.InputError, match=message):
        from_arrays(state(1) | change, to_arrays(state(1)), "The file")


def test_no_damage_passes_unnoticed():
    whole = pack(dict(a=np.arange(3.0), b=np.ones(2, bool)), step=3)
    flipped = [
        whole[:i] + bytes([byte ^ 1 << bit]) + whole[i + 1 :]
        for i, byte in enumerate(whole)
        for bit in range(8)
    ]
    for damaged in [*flipped, *(whole[:length] for length in range(len(whole)))]:
        try:
            arrays, header = unpack(io.BytesIO(damaged))
        except gcl.InputError as error:
            assert "is damaged" in str(error)
        else:  # such as a bit of a time stamp
            assert {k: v.tolist() for k, v in arrays.items()} == dict(a=[0, 1, 2], b=[1, 1])
            assert header == dict(step=3)


def test_a_newer_format_is_refused(monkeypatch):
    monkeypatch.setattr(_archive, "FORMAT_VERSION", 2)
    with pytest.raises(gcl.InputError, match=r"format 2.*Upgrade"):
        unpack(io.BytesIO(pack({})))


def test_nothing_is_unpickled():
    member, file = io.BytesIO(), io.BytesIO()
    np.save(member, np.array([{}]))
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("header.json", '{"format_version": 1, "arrays": ["a"]}')
        archive.writestr("a.npy", member.getvalue())
    with pytest.raises(gcl.InputError, match="damaged"):
        unpack(file)
