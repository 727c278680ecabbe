"""A web page as Markdown, with its main content apart from its menus, header and footer."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

# Lists and quotations are not among these, since markdownify indents their text again at each level.
_CONVERTED = ["a", "br", "code", "div", "p", "pre", "script", "style", "table", "td", "th", "tr"]
_CONVERTED += [f"h{level}" for level in range(1, 7)]
_TREATED_AS = dict.fromkeys(["noscript", "svg", "template"], "script")
_TREATED_AS |= dict.fromkeys(["article", "aside", "blockquote", "dd", "dialog", "dt", "figcaption", "footer"], "div")
_TREATED_AS |= dict.fromkeys(["header", "li", "main", "nav", "section", "summary", "title"], "div")
# As a tag's name, role, class or id.
_AROUND = {"nav", "navigation", "navbar", "banner", "contentinfo", "complementary", "sidebar", "dialog", "search"}
# Inside an article, these hold its title, its author and its notes.
_AROUND_UNLESS_INSIDE = {"header", "footer", "aside"}
_FEW_CHARACTERS, _FEW_WITH_A_WARNING = 200, 1000


@dataclass(frozen=True)
class Page:
    content: str
    surroundings: str
    needs_scripts: bool
    # Where a <meta> tag sends a browser.
    moves_to: str


class _Converter(MarkdownConverter):
    def __init__(self, url: str) -> None:
        super().__init__(convert=_CONVERTED, heading_style="atx", escape_asterisks=False, escape_underscores=False)
        self._url = url

    def convert_a(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """The library's own form leaves a link out inside <pre>, and where it has no text."""
        return text + _link_of(el, self._url)

    def convert_div(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        mark = f"{el['bullet']} " if el.has_attr("bullet") and text.strip() else ""
        return f" {text.strip()} " if "_inline" in parent_tags else f"\n{mark}{text.strip()}\n"

    def text_of(self, root: Tag) -> str:
        try:
            text = self.convert_soup(root)
        except RecursionError:  # tags that are never closed nest
            text = "\n".join([*root.stripped_strings, *(_link_of(link, self._url) for link in root.find_all("a"))])
        return "\n".join(filter(None, map(str.rstrip, text.split("\n"))))


def _resolved(url: str, target: object) -> str:
    with suppress(ValueError):
        return urljoin(url, str(target).strip()).replace(" ", "%20")
    return ""


def _link_of(tag: Tag, url: str) -> str:
    target = str(tag.get("href", "")).strip()
    link = _resolved(url, target) if target and not target.startswith(("#", "javascript:", "data:")) else ""
    return f" <{link}>" if link else ""


def _is_main(tag: Tag) -> bool:
    return (tag.name == "main" or tag.get("role") == "main") and not tag.has_attr("hidden")


def _surroundings_in(page: BeautifulSoup) -> Iterator[Tag]:
    """The outermost of the tags that are no part of the main content, in the page's order."""
    tags = page.find_all()
    has_main = any(map(_is_main, tags))
    # A site may call the wrapper of everything "sidebar", so what holds the content always stays.
    holders: set[int] = set()
    for tag in reversed(tags):
        is_content = _is_main(tag) or tag.name == "title" or (tag.name in ("article", "h1") and not has_main)
        if is_content or id(tag) in holders:
            holders |= {id(tag), id(tag.parent)}
    waiting: list[tuple[Tag, bool]] = [(page, False)]
    while waiting:
        tag, is_inside = waiting.pop()
        names = {tag.name, str(tag.get("role"))}
        if tag.name in ("div", "ul") and not is_inside:  # elsewhere these may name a section or a word of the text
            names |= {str(tag.get("id")), *tag.get_attribute_list("class")}
        is_around = names & _AROUND or (not is_inside and (has_main or names & _AROUND_UNLESS_INSIDE))
        if is_around and id(tag) not in holders:
            yield tag
        else:
            is_inside = is_inside or _is_main(tag) or tag.name == "article"
            waiting += [(child, is_inside) for child in reversed(tag.contents) if isinstance(child, Tag)]


def _mark_items(tag: Tag) -> None:
    items = (child for child in tag.contents if isinstance(child, Tag) and child.name == "li")
    for number, item in enumerate(items, 1):
        item["bullet"] = f"{number}."


def read_page(html: str, url: str) -> Page:
    page = BeautifulSoup(html, "html.parser")
    if base := page.find("base", href=True):
        url = _resolved(url, base["href"]) or url
    refresh = page.find("meta", attrs={"http-equiv": re.compile("^refresh$", re.I)}, content=True)
    target = re.search(r"""url ?= ?['"]?([^'"]+)""", str(refresh["content"]), re.I) if refresh else None
    has_scripts = page.find("script") is not None
    warns = any("javascript" in each.lower() for each in page.find_all(string=True) if _is_for_no_scripts(each.parent))

    around = list(_surroundings_in(page))
    for tag in page.find_all():
        if tag.name == "ol":
            _mark_items(tag)
        elif tag.name == "li" and not tag.has_attr("bullet"):
            tag["bullet"] = "-"
        tag.name = _TREATED_AS.get(tag.name, tag.name)
        del tag["colspan"]  # by which a few bytes would become a thousand columns
    converter = _Converter(url)
    surroundings = "\n".join(filter(None, map(converter.text_of, around)))
    for tag in around:
        tag.name = "script"  # which the converter leaves out
    content = converter.text_of(page)
    is_bare = len(content) < (_FEW_WITH_A_WARNING if warns else _FEW_CHARACTERS)
    return Page(content, surroundings, has_scripts and is_bare, _resolved(url, target[1]) if target else "")


def _is_for_no_scripts(tag: Tag | None) -> bool:
    return tag is not None and any(each and each.name == "noscript" for each in (tag, tag.parent))
