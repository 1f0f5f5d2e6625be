import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nnedge import archive
from nnedge.errors import InputError

STATE = {"name": "net", "count": 3, "inner": {"weights": np.arange(6.0).reshape(2, 3)}}


def test_a_tree_comes_back_and_equal_trees_give_equal_bytes():
    np.testing.assert_equal(archive.unpack(archive.pack(STATE), "file"), STATE)
    assert archive.pack(STATE) == archive.pack(STATE)


@given(st.data())
def test_a_cut_or_flipped_file_is_refused_or_unchanged(data):
    packed = bytearray(archive.pack(STATE))
    at = data.draw(st.integers(0, len(packed) - 1))
    with pytest.raises(InputError, match="file"):
        archive.unpack(bytes(packed[:at]), "file")
    packed[at] ^= data.draw(st.integers(1, 255))
    try:
        state = archive.unpack(bytes(packed), "file")
    except InputError:
        return
    np.testing.assert_equal(state, STATE)


@pytest.mark.parametrize(
    ("save", "members", "word"),
    [
        (np.savez, {"version": 2, "state/a": 1}, "upgrade"),
        (np.savez, {"version": 1, "state/a": np.array([print], object)}, "damaged"),
        (np.savez_compressed, {"version": 1, "state/a": 1}, "compressed"),
    ],
)
def test_later_formats_pickles_and_compression_are_refused(save, members, word):
    file = io.BytesIO()
    save(file, **members)
    with pytest.raises(InputError, match=word):
        archive.unpack(file.getvalue(), "file")
