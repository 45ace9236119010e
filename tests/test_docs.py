"""The examples in the docs and docstrings run, and print what they show."""

import doctest
import importlib
import re
import shlex
import sys
from pathlib import Path

import pytest

from nearkin.cli import main
from nearkin.model.shirts import shirts_csv

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMAND = re.compile(r"(?m)^(\$ )?(nearkin [a-z]+ \w+\.(?:csv|nearkin).*)$")
SOURCES = [path for path in sorted((ROOT / "src").rglob("*.py")) if ">>>" in path.read_text("utf-8")]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shirts.csv").write_text(shirts_csv())


@pytest.mark.parametrize(
    "page", [page for page in PAGES if ">>>" in page.read_text("utf-8")], ids=lambda page: page.stem
)
def test_python_examples(page):
    assert doctest.testfile(str(page), module_relative=False, encoding="utf-8").failed == 0


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.stem)
def test_docstring_examples(path):
    module = importlib.import_module(".".join(path.relative_to(ROOT / "src").with_suffix("").parts))
    assert doctest.testmod(module).failed == 0


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[pytest.mark.slow] * (page.parent.name == "how-to"))
        for page in PAGES
        if COMMAND.search(page.read_text("utf-8"))
    ],
)
def test_command_examples(page, monkeypatch, capsys, request):
    """Each prints or writes something. After a prompt, the page shows how the output starts."""
    for path in (request.getfixturevalue("data") / "jobs").iterdir() if page.parent.name == "how-to" else ():
        Path(path.name).symlink_to(path)
    for found in COMMAND.finditer(text := page.read_text("utf-8")):
        prompt, command = found.groups()
        files = {path: path.stat().st_mtime_ns for path in Path().iterdir()}
        monkeypatch.setattr(sys, "argv", shlex.split(command, comments=True))
        with pytest.raises(SystemExit, match=r"^0$"):
            main()
        printed = capsys.readouterr().out
        assert printed or files != {path: path.stat().st_mtime_ns for path in Path().iterdir()}
        if prompt:
            assert printed.strip().splitlines()[0] == text[found.end() :].strip().splitlines()[0]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
