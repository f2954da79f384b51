"""Runs the Python snippets of the README and the docs: each page's in order, in one namespace, in an empty folder."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import fastmlp

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPET = re.compile(r"^```(?:python|py)\n(.*?)^```", re.DOTALL | re.MULTILINE)
OPTIONAL = {"distributed", "onnx", "onnxruntime", "optuna", "shap"}

plt.switch_backend("agg")


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if SNIPPET.search(text_of(page))], ids=lambda page: page.name)
def test_the_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = text_of(page), {"__name__": "__main__"}
    try:
        for snippet in SNIPPET.finditer(text):
            lines_before = "\n" * text.count("\n", 0, snippet.start(1))
            exec(compile(lines_before + snippet[1], page, "exec"), names)
    except ModuleNotFoundError as error:
        if error.name not in OPTIONAL:
            raise
        pytest.skip(f"The rest of the page needs {error.name}.")
    finally:
        plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", SNIPPET.sub("", text_of(page))):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_site_has_every_page_and_every_public_name():
    listed = text_of(ROOT / "docs" / "index.md").split()
    assert [page.name for page in PAGES[1:] if page.stem not in listed] == ["index.md"]
    documented = re.findall(r":: (?:fastmlp\.)?(\w+)", text_of(ROOT / "docs" / "api.rst"))
    assert set(fastmlp.__all__) <= set(documented)
