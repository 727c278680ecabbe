"""Paths: their readings, and the `match` patterns of connector files."""

import math
import re
from dataclasses import dataclass
from itertools import product
from urllib.parse import unquote

_WEBDAV_METHODS = {"COPY", "LOCK", "MKCALENDAR", "MKCOL", "MOVE", "PROPFIND", "PROPPATCH", "REPORT", "SEARCH", "UNLOCK"}
METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY", *_WEBDAV_METHODS}
_MAX_DECODINGS = 4
_NAMED = re.compile(r"(.*)\{(\w+)\}(.*)", re.S)


def literal_path(path: str) -> str:
    """The path as a server that keeps its structure reads it: each segment decoded, and nothing resolved."""
    return "/".join(unquote(segment).replace("/", "%2F") for segment in path.removesuffix("/").split("/")) or "/"


def normal_path(path: str) -> str:
    """The path as the most lenient server reads it."""
    for _ in range(_MAX_DECODINGS):
        path = unquote(path)
    segments: list[str] = []
    for written in re.split(r"[/\\]", path.partition("\0")[0]):
        segment = written.partition(";")[0].strip()
        if segment == "..":
            del segments[-1:]
        elif segment not in ("", "."):
            segments.append(segment)
    return "/" + "/".join(segments)


def fits(pattern: str, text: str) -> bool:
    """`*` stands for any text, and case does not count. It never backtracks, whatever the text."""
    first, *rest = pattern.lower().split("*")
    text = text.lower()
    if not rest:
        return text == first
    *middle, last = rest
    if not text.startswith(first):
        return False
    position = len(first)
    for piece in middle:
        position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return text[position:].endswith(last)


def fits_one(patterns: str, text: str) -> bool:
    """In a connector file, `|` stands between choices."""
    return any(fits(pattern, text) for pattern in patterns.split("|"))


def spell_out(match: str) -> list[str]:
    """`GET /a|b/c` gives `GET /a/c` and `GET /b/c`."""
    methods, *segments = match.split("/")
    choices = [segment.split("|") for segment in segments]
    if math.prod(map(len, choices)) > 100 or any(len(each) > 1 and "" in each for each in choices):
        raise ValueError("| stands between choices within one segment, and may make 100 paths at most")
    return ["/".join((methods, *chosen)) for chosen in product(*choices)]


def covers(pattern: str, target: str) -> bool:
    """As `covers` in patterns.rego, for a run that is trusted."""
    head = pattern.partition("/")[0]
    return fits(pattern, target) and (head.endswith("*") or fits(head, target.partition("/")[0]))


@dataclass(frozen=True)
class Route:
    """`POST|PUT /repos/{owner}/{name}.git/**`: `*` and `{name}` lie within a segment, `**` is any number of them."""

    methods: frozenset[str]
    segments: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "Route":
        written = re.fullmatch(r"([A-Za-z*|, ]*[A-Za-z*|,])\s++(/\S*)", text.strip())
        if not written or "?" in text:
            raise ValueError(f"{text!r} should be a method and a path without a query, like 'POST /messages'")
        methods = set(re.split(r"[|, ]+", written[1].upper()))
        if unknown := methods - {*METHODS, "*"}:
            raise ValueError(f"{min(unknown)!r} is not an HTTP method")
        segments = tuple(unquote(segment) for segment in written[2].split("/") if segment)
        if segments.count("**") > 1:
            raise ValueError("a path may hold only one **")
        if any("{" in each and not re.fullmatch(r"[^{}*]*\{\w+\}[^{}*]*", each) for each in segments):
            raise ValueError("a segment may hold one {name}, and no * beside it")
        return cls(frozenset(methods | {"HEAD"} if "GET" in methods else methods), segments)

    @property
    def names(self) -> set[str]:
        return set(re.findall(r"\{(\w+)\}", "/".join(self.segments))) | {"**"}.intersection(self.segments)

    def match(self, method: str, path: str) -> dict[str, str] | None:
        """Returns what each `{name}` stands for, or None if the request does not fit."""
        if not self.methods & {method, "*"}:
            return None
        actual, wanted = [] if path == "/" else path.split("/")[1:], list(self.segments)
        captured = {}
        if "**" in wanted:
            at, count = wanted.index("**"), max(len(actual) - len(wanted) + 1, 0)
            wanted[at : at + 1], captured["**"] = ["*"] * count, "/".join(actual[at : at + count])
        if len(actual) != len(wanted):
            return None
        for pattern, segment in zip(wanted, actual, strict=True):
            named = "{" in pattern and _NAMED.fullmatch(pattern)
            if pattern != "*" and not fits(f"{named[1]}*{named[3]}" if named else pattern, segment):
                return None
            if named:
                captured[named[2]] = segment[len(named[1]) : len(segment) - len(named[3])]
        return captured
