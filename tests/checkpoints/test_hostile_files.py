"""A small file cannot make `load` take much memory or time, or raise anything unexpected."""

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import fgrad


def npy(descriptor, shape, data=b""):
    file = io.BytesIO()
    header = {"descr": descriptor, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + data


def load(members, method=zipfile.ZIP_STORED, **claims):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
        for field, value in claims.items():
            setattr(archive.infolist()[-1], field, value)
    return fgrad.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
@pytest.mark.parametrize("fields", [["file_size"], ["file_size", "compress_size"]])
def test_sizes_that_agree_but_are_false_allocate_nothing(method, fields):
    member = npy("|u1", (2**50,))
    with pytest.raises(fgrad.CheckpointError):
        load({"a.npy": member}, method, **dict.fromkeys(fields, len(member) + 2**50))


def test_zeros_that_numpy_compressed_still_open():
    np.savez_compressed(file := io.BytesIO(), a=np.zeros(4_000_000))
    assert fgrad.load(io.BytesIO(file.getvalue()))["a"].shape == (4_000_000,)


def test_a_manifest_cannot_multiply_an_array():
    manifest = json.dumps({"version": 1, "tree": [{"array": "a"}] * 1000})
    with pytest.raises(fgrad.CheckpointError):
        load({"fgrad.json": manifest, "a.npy": npy(">f8", (100,), bytes(800))})


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")
def test_mutated_files_open_or_are_refused():
    script = Path(__file__).with_name("fuzzing.py")
    words = subprocess.check_output(
        [sys.executable, script, "800"], stderr=subprocess.DEVNULL
    ).split()
    assert int(words[0]) > 0
    assert int(words[0]) + int(words[2]) == 800
