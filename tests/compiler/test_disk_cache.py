import os

import numpy as np
import pytest

import fgrad
from fgrad.compiler.cpu import disk_cache, llvm


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Compiles and checks one function afresh, and says whether LLVM had to run."""
    fgrad.jit(lambda x: x)(1.0)  # The runtime itself is compiled once.
    monkeypatch.setenv("FGRAD_CACHE_DIR", str(tmp_path / "cache"))
    runs, original = [], llvm.compile_text
    monkeypatch.setattr(
        llvm, "compile_text", lambda *given: runs.append(given[1]) or original(*given)
    )

    def run(factor=3.0):
        runs.clear()
        np.testing.assert_array_equal(
            fgrad.jit(lambda x: x * factor)(np.ones(9)), np.full(9, factor)
        )
        return llvm.current_target() in runs

    return run


def test_a_program_is_compiled_once_and_kept_private(compiles, tmp_path):
    assert [compiles(), compiles(), compiles(4.0)] == [True, False, True]
    if os.name == "posix":
        assert all(not path.stat().st_mode & 0o077 for path in tmp_path.rglob("*"))


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:99] + b"?" + b[100:]]
)
def test_a_damaged_entry_costs_one_compilation(compiles, tmp_path, damage):
    compiles()
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_a_folder_that_cannot_be_made_or_is_turned_off_is_skipped(compiles, tmp_path, monkeypatch):
    (tmp_path / "cache").write_text("a file")
    assert [compiles(), compiles()] == [True, True]
    monkeypatch.setenv("FGRAD_CACHE_DIR", "")
    assert [compiles(), compiles()] == [True, True]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_folder_that_others_can_write_is_not_trusted(compiles, tmp_path):
    compiles()
    (tmp_path / "cache").chmod(0o777)
    assert compiles()


def test_the_cache_is_bounded_and_deletes_only_its_own_files(compiles, tmp_path, monkeypatch):
    compiles()
    (tmp_path / "cache" / "notes.txt").write_text("mine")
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 4000)
    for factor in range(5, 13):
        compiles(float(factor))
    assert sum(path.stat().st_size for path in (tmp_path / "cache").iterdir()) <= 4004
    assert (tmp_path / "cache" / "notes.txt").exists()
    assert not compiles(12.0)
