"""What the pages of documentation sites share: a known main part, tabs, and sections with ids."""

import re
from typing import Any

from synth.io.documents.writing import label


def _has_class(name: str) -> str:
    return f"contains(concat(' ', normalize-space(@class), ' '), ' {name} ')"


# By a word that the page's source must have. Inside these, all is content.
_MAIN_PARTS = {
    "md-content__inner": f"//article[{_has_class('md-content__inner')}]",  # Material for MkDocs
    "vp-doc": f"//main//*[{_has_class('vp-doc')}]",  # VitePress
    "theme-doc-markdown": f"//*[{_has_class('theme-doc-markdown')}]",  # Docusaurus
    "headerlink": "//*[@role='main'][.//a[@class='headerlink']]",  # Sphinx and MkDocs
    "Antora": f"//article[{_has_class('doc')}]",
    "Asciidoctor": "//body[div[@id='header']]/div[@id='content'][.//div[@class='paragraph']]",
    "wiki-content": f"//*[@id='main-content'][{_has_class('wiki-content')}]",  # Confluence
}
_FURNITURE = re.compile(
    r"(?:^|\s)(?:headerlink|header-anchor|hash-link|anchor|viewcode-link|mw-editsection|md-source-file"
    r"|md-feedback|md-content__button|toctree-wrapper|toc-macro|toc|contents|pagination|prev-next-area)(?:\s|$)"
)
# A set's labels and its panels, for tabs that have no ARIA roles.
_TABS = {
    "tabbed-set": (
        "label|div[contains(@class, 'tabbed-labels')]/label",
        "div[contains(@class, 'tabbed-content')][not(div[contains(@class, 'tabbed-block')])]"
        "|div/div[contains(@class, 'tabbed-block')]",
    ),
    "vp-code-group": ("div[@class='tabs']/label", "div[@class='blocks']/div"),
    "sd-tab-set": ("label", "div"),
    "tab-set": ("label", "div"),
    "aui-tabs": ("ul/li", "div[contains(@class, 'tabs-pane')]"),
}
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_DISCUSSION = (
    ".//form|.//time|.//textarea|.//*[contains(@class, 'comment') or contains(@id, 'comment-')]"
)


def main_part(tree: Any, page: str) -> Any:
    """The element that holds a page's content, if a known tool built the page. Else None."""
    for sign, path in _MAIN_PARTS.items():
        if sign in page and (found := tree.xpath(path)):
            for node in found[0].xpath(".//*[@class]"):
                if (
                    _FURNITURE.search(node.get("class"))
                    and node.tag[0] != "h"
                    and not _is_heading_link(node)
                ):
                    node.drop_tree()
            return found[0]
    return None


def _is_heading_link(node: Any) -> bool:
    """Some themes make all of a heading's text the link to it."""
    return (
        node.tag == "a"
        and not (node.getparent().text or "").strip()
        and len(node.text_content().strip()) > 2
        and node.getparent().tag[0] == "h"
    )


def drop_anchors(tree: Any) -> None:
    """Remove the sign, such as ¶ or #, by which a heading links to itself."""
    for link in [x for heading in tree.iter(*_HEADINGS) for x in heading.iter("a")]:
        if "#" in link.get("href", "") and not any(map(str.isalnum, link.text_content())):
            link.drop_tree()


def label_tabs(tree: Any) -> None:
    """Put each tab's label before its own panel, and show every panel."""
    sets = []
    for holder in tree.xpath("//div[contains(@class, 'tab') or contains(@class, 'code-group')]"):
        for name in filter(_TABS.__contains__, holder.get("class").split()):
            sets.append([holder.xpath(path) for path in _TABS[name]])
    for bar in tree.xpath(
        "//*[@role='tablist'][not(ancestor::nav|ancestor::header|ancestor::footer)]"
    ):
        tabs = bar.xpath(".//*[@role='tab']")
        for _, holder in zip(range(3), bar.iterancestors(), strict=False):
            depth = len(bar.xpath("ancestor::*[@role='tabpanel']"))
            own = f"[@role='tabpanel'][count(ancestor::*[@role='tabpanel']) = {depth}]"
            if panels := bar.xpath(f"following-sibling::*/descendant-or-self::*{own}")[
                : len(tabs)
            ] or holder.xpath(f".//*{own}"):
                named = {x.get("id"): x for x in panels}
                sets.append(
                    [
                        tabs,
                        [
                            named.get(tab.get("aria-controls") or "", x)
                            for tab, x in zip(tabs, panels, strict=False)
                        ],
                    ]
                )
                break
    for tabs, panels in sets:
        if len(tabs) == len(panels):
            for tab, panel in zip(tabs, panels, strict=True):
                _label_panel(tab, panel)


def _label_panel(tab: Any, panel: Any) -> None:
    line = panel.makeelement("p")
    line.text, line.tail, panel.text = label(" ".join(tab.text_content().split())), panel.text, None
    panel.insert(0, line)
    language = [name for name in panel.get("class", "").split() if name.startswith("language-")]
    panel.attrib.clear()
    panel.tag = "div"
    for block in panel.iter("pre") if language else ():
        block.set("class", language[0])
    if tab.getparent() is not None:
        tab.drop_tree()


def keep_sections(tree: Any) -> None:
    """A section on comments or cookies has an id that extraction takes for the page's furniture."""
    for section in tree.xpath("//section[@id]|//div[@id][@class='section']"):
        name = section.xpath("string((h1|h2|h3|h4|h5|h6)[1])")
        words = re.sub(r"\W+", "-", name.lower()).strip("-")
        is_inside = section.xpath(
            "ancestor::article|ancestor::main|ancestor::section|ancestor::*[@class='section']"
        )
        if (
            words == section.get("id")
            and is_inside
            and section.get("class", "section") == "section"
            and not section.xpath(_DISCUSSION)
        ):
            del section.attrib["id"]
