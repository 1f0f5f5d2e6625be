"""The one encoding of saved networks and controllers: a tree of plain arrays in an uncompressed .npz."""

import io
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from nnedge.errors import InputError

VERSION = 1
MAX_BYTES = 1 << 28

# Values are arrays, numbers, strings or further states. Lists come back as arrays.
State = dict[str, Any]


def pack(state: State) -> bytes:
    file = io.BytesIO()
    leaves = dict(_leaves(state, "state/"))
    # No checksum covers a zip's list of members, so they are counted.
    np.savez(file, **dict(_leaves({"version": VERSION, "leaves": len(leaves)})), **leaves)
    return file.getvalue()


def unpack(data: bytes, source: str) -> State:
    """Read what `pack` wrote. `source` names the data in errors."""
    if len(data) > MAX_BYTES:
        raise InputError(f"{source} is larger than {MAX_BYTES >> 20} MB, so it is not an nnedge model")
    tree: State = {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as members:
            for member in members.infolist():
                if member.compress_type != zipfile.ZIP_STORED:
                    raise ValueError("it is compressed")
                # Reading the member whole checks its CRC before NumPy trusts its header.
                leaf = np.lib.format.read_array(io.BytesIO(members.read(member)), allow_pickle=False)
                *branches, name = member.filename.removesuffix(".npy").split("/")
                node = tree
                for branch in branches:
                    node = node.setdefault(branch, {})
                node[name] = leaf if leaf.ndim else leaf.item()
        version, state = int(tree["version"]), dict(tree["state"])
        if version == VERSION and tree["leaves"] != len(members.infolist()) - 2:
            raise ValueError("parts are missing")
    except Exception as error:  # zipfile and NumPy raise many kinds on damaged bytes
        raise InputError(f"{source} is damaged, or is not an nnedge model ({error})") from None
    if version != VERSION:
        raise InputError(f"{source} has format {version}, and this release reads {VERSION}: upgrade nnedge")
    return state


def _leaves(state: State, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in state.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}/")
        else:
            leaf = np.asarray(value)
            yield prefix + name, leaf.astype(leaf.dtype.newbyteorder("<"), copy=False)
