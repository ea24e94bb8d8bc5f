"""The two containers, each of which holds named arrays and a manifest."""

import json
import math
import os
import re
import zipfile
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np

from fgrad.checkpoints.manifest import Arrays
from fgrad.core.errors import located

_MANIFEST = "fgrad.json"
_PICKLE = (
    "it is a pickle, such as PyTorch saves, and loading one can run code.\n"
    "Convert it where PyTorch is installed, and load the result:\n"
    '  safetensors.torch.save_file(torch.load("model.pt", weights_only=True), "model.safetensors")'
)
_MOST_EXPANSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
Contents = tuple[str | bytes | None, Arrays]


class Format(NamedTuple):
    safe_name: Callable[[str], str]
    write: Callable[[IO[bytes], str, Arrays], None]


def _write_npz(file: IO[bytes], manifest: str, arrays: Arrays) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        # First, so that damage to the archive's directory cannot hide it and leave any array.
        archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest)
        for name, value in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, value, allow_pickle=False)


def _read_npy(file: IO[bytes], size: int) -> Any:
    """The header is checked against the size first, so that a false one allocates nothing."""
    header: Any = np.lib.format
    start, version = file.tell(), header.read_magic(file)
    read = header.read_array_header_1_0 if version == (1, 0) else header.read_array_header_2_0
    shape, _, dtype = read(file)
    if dtype.hasobject:
        raise ValueError("it holds an array of Python objects, and loading one can run code")
    if file.tell() - start + math.prod(shape) * dtype.itemsize != size:
        raise ValueError("an array's size does not match its header")
    file.seek(start)
    return np.lib.format.read_array(file, allow_pickle=False)


def _check_sizes(entries: list[zipfile.ZipInfo], archive_bytes: int) -> None:
    """So that a small file cannot ask for much memory or time."""
    if sum(entry.compress_size for entry in entries) > archive_bytes:
        raise ValueError("its members overlap, or are cut short")
    for entry in entries:
        if entry.compress_type not in _MOST_EXPANSION:
            raise ValueError("it is compressed by a method that NumPy does not write")
        if entry.file_size > entry.compress_size * _MOST_EXPANSION[entry.compress_type]:
            raise ValueError(f"the size of {entry.filename!r} is false")


def _read_npz(file: IO[bytes]) -> Contents:
    manifest, arrays = None, {}
    archive_bytes = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        _check_sizes(archive.infolist(), archive_bytes)
        if any(name.endswith("/data.pkl") for name in archive.namelist()):
            raise ValueError(_PICKLE)
        for entry in archive.infolist():
            with archive.open(entry) as member:
                if entry.filename == _MANIFEST:
                    manifest = member.read()
                else:
                    arrays[entry.filename.removesuffix(".npy")] = _read_npy(member, entry.file_size)
    if manifest is None and not arrays:
        raise ValueError("the archive is empty or damaged")
    return manifest, arrays


def _safetensors() -> Any:
    try:
        import safetensors.numpy
    except ImportError:
        problem = "this file's format needs the safetensors package."
        raise located(ImportError, problem, "Run: pip install safetensors") from None
    return safetensors


def _from_bfloat16(data: Any) -> Any:
    return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)


def _from_e5m2(data: Any) -> Any:
    return (np.frombuffer(data, "u1").astype(np.uint16) << 8).view(np.float16).astype(np.float32)


def _from_e4m3(data: Any) -> Any:
    exponent, fraction = np.divmod(np.arange(128), 8)
    values = np.ldexp(fraction / 8 + (exponent > 0), np.maximum(exponent, 1) - 7)
    values[-1] = np.nan
    return np.concatenate([values, -values]).astype(np.float32)[np.frombuffer(data, "u1")]


_STORED_DTYPES = {"BOOL": np.dtype(bool), "C64": np.dtype("<c8")} | {
    f"{kind.upper()}{bits}": np.dtype(f"<{kind}{bits // 8}")
    for kind in "iuf"
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("f", 8)
}
# NumPy has none of these, and float32 holds each of their values exactly.
_WIDENED = {"BF16": _from_bfloat16, "F8_E5M2": _from_e5m2, "F8_E4M3": _from_e4m3}


def _write_safetensors(file: IO[bytes], manifest: str, arrays: Arrays) -> None:
    stored = {}
    for name, value in arrays.items():
        dtype = value.dtype.newbyteorder("<")
        if dtype not in _STORED_DTYPES.values():
            problem = f"safetensors cannot hold {name!r}, whose dtype is {value.dtype}."
            raise located(TypeError, problem, "Save it as .npz.")
        stored[name] = np.asarray(value, dtype, order="C")
    file.write(_safetensors().numpy.save(stored, {"format": "pt", _MANIFEST: manifest}))


def _read_safetensors(file: IO[bytes]) -> Contents:
    content = file.read()
    tensors = dict(_safetensors().deserialize(content))
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    del content
    manifest, arrays = (header.pop("__metadata__", None) or {}).get(_MANIFEST), {}
    for name in header:
        tensor = tensors.pop(name)
        kind, data = tensor["dtype"], tensor["data"]
        if kind not in _WIDENED and kind not in _STORED_DTYPES:
            raise ValueError(f"{name!r} has the dtype {kind}, which fgrad cannot read")
        flat = (
            _WIDENED[kind](data) if kind in _WIDENED else np.frombuffer(data, _STORED_DTYPES[kind])
        )
        arrays[name] = flat.reshape(tensor["shape"])
    return manifest, arrays


def _tensor_name(name: str) -> str:
    return "metadata" if name == "__metadata__" else name.encode(errors="replace").decode()


FORMATS = {
    "npz": Format(lambda name: re.sub(r"[^\w.-]", "_", name[:200], flags=re.ASCII), _write_npz),
    "safetensors": Format(_tensor_name, _write_safetensors),
}


def read(file: IO[bytes]) -> Contents:
    """The first bytes, not the name, say which format a file has."""
    position, start = file.tell(), file.read(9)
    file.seek(position)
    if start[8:] == b"{":
        return _read_safetensors(file)
    if start.startswith(b"PK"):
        return _read_npz(file)
    if start.startswith(b"\x80"):
        raise ValueError(_PICKLE)
    raise ValueError("it is neither an .npz nor a .safetensors file" if start else "it is empty")
