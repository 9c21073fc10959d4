"""The shape of the project: imports point one way, and generated files are current."""

import ast
import re

from docs import write_settings
from tests.running import ROOT

LAYERS = [
    {"__main__"},
    {"cli"},
    {"report"},
    {"sweep"},
    {"run"},
    {"exports"},
    {"preferences"},
    {"agents", "replay", "datasets", "envs"},
    {"nn", "checkpoint", "preemption"},
]


def test_imports_point_down():
    depth = {package: index for index, layer in enumerate(LAYERS) for package in layer}
    wrong = set()
    for path in (ROOT / "lfd").rglob("*.py"):
        own = path.relative_to(ROOT / "lfd").with_suffix("").parts[0]
        assert own in depth or path.parent.name == "lfd"
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    words = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                    other = words[1] if words[0] == "lfd" and len(words) > 1 else own
                    if other != own and other in depth and depth[other] <= depth.get(own, len(LAYERS)):
                        wrong.add(f"{path.relative_to(ROOT)} imports {other}")
    assert not wrong


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == write_settings.page() + "\n", "run `make docs`"


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], (
                    page.name,
                    anchor,
                )
