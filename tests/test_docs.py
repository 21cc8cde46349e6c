"""The examples in the docs work, and their links lead somewhere."""

import re
import subprocess
import sys

import pytest

from streameval.config.sources import load
from tests.golden import ROOT

MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.S | re.M)
    return [pytest.param(b, id=p.name) for p in PAGES for b in pattern.findall(p.read_text())]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples_run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("text", blocks("toml"))
def test_config_examples_load(text, tmp_path):
    (tmp_path / "example.toml").write_text(text)
    assert load({}, {}, str(tmp_path / "example.toml")).engine_spec.default.windows


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_index_lists_every_page():
    listed = set(re.findall(r"\]\(([\w-]+\.md)\)", (ROOT / "docs" / "README.md").read_text()))
    assert listed == {page.name for page in MANUAL} - {"README.md"}
