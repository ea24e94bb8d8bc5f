import dataclasses
import errno
import io
import json
import os
import pickle
import signal
import subprocess
import sys
import zipfile
from collections import OrderedDict
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

import fgrad
import fgrad.numpy as fnp
from fgrad import CheckpointError

each_format = pytest.mark.parametrize("name", ["model.npz", "model.safetensors"])
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


@each_format
def test_plain_values_keep_their_types(tmp_path, name):
    tree = {
        3: (1, [2.5, None], ()),
        "3": OrderedDict(z=True, a="é\ud800"),
        (1, "a"): [float("inf"), -0.0, float("nan"), 2**80, 1 - 2j, b"\x00\xff"],
        None: {"array": "x", "scalars": [np.float32(0.1), np.int8(-3), np.True_]},
    }
    fgrad.save(tmp_path / name, tree)
    assert repr(fgrad.load(tmp_path / name)) == repr(tree)


@each_format
def test_arrays_of_any_layout_and_under_any_key(tmp_path, name):
    grid = np.arange(24.0).reshape(4, 6)
    arrays = [
        *(grid.T, grid[::-2, 1::2], grid.astype(">f4"), grid > 3, grid.astype("f2")),
        *(grid[:0], np.array(7, "u8"), np.broadcast_to(grid[0], (3, 6)), fnp.asarray(grid)),
        pd.Series([1, 2]),
    ]
    keys = ["a/b", "a_b", "../up", "", "array", "__metadata__", "fgrad.json", "x" * 70000, "\0", 5]
    fgrad.save(tmp_path / name, dict(zip(keys, arrays)))
    loaded = fgrad.load(tmp_path / name)
    assert list(loaded) == keys
    for got, given in zip(loaded.values(), map(np.asarray, arrays)):
        assert isinstance(got, fgrad.Array) and got.dtype == given.dtype.newbyteorder("=")
        assert_array_equal(np.asarray(got), given.astype(got.dtype), strict=True)


@pytest.mark.parametrize("name", ["model.pt", "no suffix", "ü" * 120])
@pytest.mark.parametrize("format", [None, "safetensors"])
def test_the_name_is_kept_and_the_content_decides(tmp_path, name, format):
    fgrad.save(str(tmp_path / name), [1], format=format)
    assert os.listdir(tmp_path) == [name]
    assert zipfile.is_zipfile(tmp_path / name) == (format is None)
    assert fgrad.load(os.fsencode(tmp_path / name)) == [1]


def test_files_are_exchanged_with_other_programs(tmp_path):
    weights = {"h.0.weight": np.eye(2, dtype="f4")}
    fgrad.save(tmp_path / "a.npz", {"h": [{"weight": weights["h.0.weight"]}]})
    fgrad.save(tmp_path / "a.safetensors", weights)
    np.savez_compressed(tmp_path / "b.npz", **weights, labels=np.array(["cat", "dog"]))
    safetensors.numpy.save_file(weights, tmp_path / "b.safetensors")
    with np.load(tmp_path / "a.npz") as theirs:
        assert_array_equal(theirs["h.0.weight"], np.eye(2))
    assert_array_equal(
        safetensors.numpy.load_file(tmp_path / "a.safetensors")["h.0.weight"], np.eye(2)
    )
    for name in ("b.npz", "b.safetensors"):
        assert_array_equal(fgrad.load(tmp_path / name)["h.0.weight"], np.eye(2))
    assert fgrad.load(tmp_path / "b.npz")["labels"].tolist() == ["cat", "dog"]


@pytest.mark.parametrize(
    ("dtype", "data", "expected"),
    [
        ("BF16", "803f 20c0 807f 0100", [1, -2.5, np.inf, 2.0**-133]),
        ("F8_E4M3", "38 c2 7e 01 7f", [1, -2.5, 448, 2.0**-9, np.nan]),
        ("F8_E5M2", "3c c1 7c 01", [1, -2.5, np.inf, 2.0**-16]),
    ],
)
def test_narrow_floats_load_exactly_as_float32(dtype, data, expected):
    data = bytes.fromhex(data)
    entry = {"dtype": dtype, "shape": [len(expected)], "data_offsets": [0, len(data)]}
    header = json.dumps({"__metadata__": {"format": "pt"}, "w": entry}).encode()
    loaded = fgrad.load(io.BytesIO(len(header).to_bytes(8, "little") + header + data))
    assert_array_equal(np.asarray(loaded["w"]), np.float32(expected), strict=True)


@each_format
def test_a_truncated_file_is_named(tmp_path, name):
    path = tmp_path / name
    fgrad.save(path, {"w": np.arange(9.0)})
    content = path.read_bytes()
    for length in range(0, len(content), 7):
        path.write_bytes(content[:length])
        with pytest.raises(CheckpointError, match=name):
            fgrad.load(path)


def test_no_damaged_byte_gives_other_values():
    file = io.BytesIO()
    fgrad.save(file, {"w": np.arange(12.0), "b": np.ones(2), "epoch": 3})
    expected, caught = repr(fgrad.load(io.BytesIO(file.getvalue()))), 0
    for position in range(len(file.getvalue())):
        for flipped in (1, 255):
            content = bytearray(file.getvalue())
            content[position] ^= flipped
            try:
                assert repr(fgrad.load(io.BytesIO(content))) == expected
            except CheckpointError:
                caught += 1
    assert caught > len(file.getvalue())


def test_pickles_are_refused_with_advice(tmp_path):
    (tmp_path / "old.pt").write_bytes(pickle.dumps({}))
    with zipfile.ZipFile(tmp_path / "new.pt", "w") as archive:
        archive.writestr("new/data.pkl", pickle.dumps({}))
    for name in ("old.pt", "new.pt"):
        with pytest.raises(CheckpointError, match=r"safetensors\.torch\.save_file"):
            fgrad.load(tmp_path / name)
    np.savez(tmp_path / "objects.npz", x=np.array([{}]))
    with pytest.raises(CheckpointError, match="Python objects"):
        fgrad.load(tmp_path / "objects.npz")


def test_a_newer_version_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        archive.writestr("fgrad.json", '{"format": "fgrad", "version": 2, "tree": 1}')
    with pytest.raises(CheckpointError, match="version 2"):
        fgrad.load(tmp_path / "a")


def test_what_cannot_be_saved_is_located(tmp_path):
    loop = []
    loop.append(loop)
    with pytest.raises(TypeError, match=r"(?s)tree\['a'\]\[1\].*state_dict"):
        fgrad.save(tmp_path / "a", {"a": [0, object()]})
    with pytest.raises(ValueError, match="contains itself"):
        fgrad.save(tmp_path / "a", loop)
    with pytest.raises(TypeError, match="complex128"):
        fgrad.save(tmp_path / "a.safetensors", np.ones(2, complex))
    with pytest.raises(TypeError, match="path and then a tree"):
        fgrad.save({}, "model.npz")
    with pytest.raises(fgrad.TracedValueError):
        fgrad.jit(lambda x: fgrad.save(tmp_path / "a", x))(1.0)
    with pytest.raises(FileNotFoundError, match="mine"):
        fgrad.save(tmp_path / "absent" / "mine.npz", 1)
    assert not os.listdir(tmp_path)


@each_format
def test_a_full_disk_leaves_the_old_file(tmp_path, name, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    fgrad.save(tmp_path / name, "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=name):
        fgrad.save(tmp_path / name, np.ones(9))
    assert fgrad.load(tmp_path / name) == "old" and os.listdir(tmp_path) == [name]


@posix_only
def test_a_kill_in_mid_write_leaves_the_old_file(tmp_path):
    fgrad.save(tmp_path / "a.npz", "old")
    script = (
        "import fgrad, numpy, resource, signal, sys\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))\n"
        "fgrad.save(sys.argv[1], numpy.ones(100_000))"
    )
    child = subprocess.run([sys.executable, "-B", "-c", script, tmp_path / "a.npz"])
    assert child.returncode == -signal.SIGXFSZ
    assert fgrad.load(tmp_path / "a.npz") == "old"


@posix_only
def test_links_and_permissions_survive(tmp_path):
    fgrad.save(tmp_path / "private", 1)
    (tmp_path / "private").chmod(0o600)
    (tmp_path / "latest").symlink_to("private")
    fgrad.save(tmp_path / "latest", 2)
    assert (tmp_path / "latest").is_symlink() and fgrad.load(tmp_path / "private") == 2
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600


class Pair(NamedTuple):
    left: object
    right: object


@fgrad.tree.register_dataclass
@dataclasses.dataclass
class Weights:
    pair: Pair
    table: dict


def test_like_restores_classes_and_lists_every_difference(tmp_path):
    tree = Weights(Pair(np.ones(2), 3), {"a": np.zeros(1), "b": None})
    fgrad.save(tmp_path / "a", tree)
    loaded = fgrad.load(tmp_path / "a", like=tree)
    assert (loaded.pair.left.tolist(), loaded.pair.right, loaded.table["b"]) == ([1, 1], 3, None)
    other = Weights(Pair(np.ones(3), 3), {"a": np.zeros(1), "c": 1})
    with pytest.raises(CheckpointError, match=r"(?s)\(2,\), not \(3,\).*'c'.*missing.*'b'.*unexp"):
        fgrad.load(tmp_path / "a", like=other)
