"""The generated pages are current, links work, and the ready-made properties files are valid."""

import re
from pathlib import Path

import javaproperties
import pytest

from stoker import compatibility, settings

ROOT = Path(__file__).parent.parent


def generated(name):
    """The page, and what to say if it is out of date."""
    return (ROOT / "docs" / f"{name}.md").read_text("utf-8"), f"run: python -m stoker.{name} > docs/{name}.md"


def test_settings_page_is_current():
    page, advice = generated("settings")
    assert page == settings.page() + "\n", advice


def test_compatibility_page_has_each_native_function_with_its_note():
    page, advice = generated("compatibility")
    rows = re.findall(r"([\w., ]+) \| ((?:\\\||[^|\n])*) \|$", page.partition("## The engine's")[2], re.MULTILINE)
    listed = {name.strip(): note.replace("\\|", "|") for names, note in rows for name in names.split(",")}
    assert listed == compatibility.notes() | {"In a plan": "Note"}, advice


@pytest.mark.long
def test_compatibility_page_is_current(spark):
    if not spark.version.startswith("{}.{}".format(*compatibility.RELEASE)):
        pytest.skip("the page has another Spark's names")
    page, advice = generated("compatibility")
    assert page == compatibility.page(spark) + "\n", advice


@pytest.mark.parametrize("path", sorted((ROOT / "spark-conf").glob("*.conf")), ids=lambda path: path.name)
def test_properties_file_is_valid(path):
    properties = javaproperties.loads(path.read_text("utf-8"))
    assert properties
    settings.Settings(properties)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
