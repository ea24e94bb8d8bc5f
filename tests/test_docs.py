"""The manual is true: its code runs, prints what it shows, and the reference has no gap."""

import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import manual
from fgrad.compiler import backend
from website.reference import MODULES, members

ROOT = Path(__file__).resolve().parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}


def languages(text):
    return {block.language for block in manual.read_blocks(text)}


@pytest.mark.parametrize("page", [page for page in PAGES if "python" in languages(PAGES[page])])
def test_the_code_runs_and_prints_what_the_page_shows(page, tmp_path):
    if "report.kernels" in PAGES[page] and backend() != "native":
        pytest.skip("the page shows native kernels")
    command = [sys.executable, manual.__file__, ROOT / page]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    if done.returncode == manual.INCOMPLETE:
        pytest.skip(done.stderr)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES)
def test_every_block_is_python_or_its_output_or_a_command(page):
    assert languages(PAGES[page]) <= {"python", "sh"}


@pytest.mark.parametrize("page", PAGES)
def test_the_scripts_that_a_page_names_exist(page):
    named = re.findall(r"\b(?:benchmarks|examples|scripts|tests)/[\w/]+\.py", PAGES[page])
    assert [name for name in named if not (ROOT / name).is_file()] == []


@pytest.mark.parametrize(
    ("source", "after", "is_true"),
    [
        ("print(1 + 1)  # 2", "", True),
        ("print(1 + 1)  # 3", "", False),
        ("print('# 1')", "", True),
        ("print(\n    2,\n)  # 3", "", False),
        ("print(1 / 3)  # 0.33...", "", True),
        ("if False:\n    print(1)  # 1", "", False),
        ("print(1)\nprint(2)", "```text\n1\n2\n```", True),
        ("print(1)\nprint(2)", "```text\n1\n```", False),
    ],
)
def test_the_check_tells_true_output_from_false(source, after, is_true, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"```python\n{source}\n```\n\n{after}\n")
    assert (list(manual.run_page(page)) == []) == is_true


@pytest.mark.parametrize(
    "page",
    ["```py\nx\n```", "```text\nx\n```", "~~~\nx\n~~~", "    x", "- a\n\n  ```py\n  x\n  ```"],
)
def test_code_cannot_hide_under_another_mark(page):
    assert languages(page) - {"python", "sh"}


@pytest.mark.parametrize("name", MODULES)
def test_every_name_in_the_reference_has_a_docstring(name):
    found = members(pkgutil.resolve_name(name))
    assert found and [each for each, member in found.items() if not member.__doc__] == []
