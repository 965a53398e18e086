"""The generated pages are current, links work, and the ready-made properties files are valid."""

import re
from pathlib import Path

import javaproperties
import pytest

from stoker import compatibility, settings

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("module", [settings, compatibility], ids=lambda module: module.__name__)
def test_generated_page_is_current(module):
    page = ROOT / "docs" / f"{module.__name__.removeprefix('stoker.')}.md"
    assert page.read_text("utf-8") == module.page() + "\n", f"run: python -m {module.__name__} > docs/{page.name}"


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
