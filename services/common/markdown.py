"""What every reader of a reply's Markdown shares: signs that are plainly text stay text, and a table has a bound."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline

_MAX_CELLS, _FEW_CELLS = 5000, 200
_LOOK_BACK = 100
_AS_WRITTEN = re.compile(
    r"""(?<=[A-Za-z0-9)])\*(?=[0-9(]) | (?<=[0-9)])\*\*(?=[0-9])  # 80*30, (a+b)*(c), 2**10
    | (?<=[A-Za-z0-9])\*(?=[A-Za-z])  # a*b
    | (?<=/)\*{1,2}(?=/|\.\w) | (?<=/)\*(?!\*) | (?<!\*)\*(?=/)  # src/*/x, a/**/*.py
    | __[A-Za-z0-9]\w{0,80}?__  # __init__
    | (?<=[/\\])_+ | _+(?=\.[A-Za-z]|[/\\])  # docs/_static_/x
    | \\\\(?=\w) | \\(?=[.$%@:/])  # \\server, \.ssh""",
    re.X,
)
_IN_A_PATH = re.compile(r"(\b[A-Za-z]:|\\[\w.$ ()-]*[\w.$)-])$")


def _keep_as_written(state: StateInline, silent: bool) -> bool:
    if (sign := state.src[state.pos]) not in "*_\\":
        return False
    found = _AS_WRITTEN.match(state.src, state.pos, state.posMax)
    is_in_path = sign == "\\" and _IN_A_PATH.search(state.src, max(state.pos - _LOOK_BACK, 0), state.pos)
    if not (
        kept := found[0] if found else sign if is_in_path and state.src[state.pos + 1 : state.pos + 2] != "*" else ""
    ):
        return False
    state.pending += "" if silent else kept
    state.pos += len(kept)
    return True


def keeping_signs[P: MarkdownIt](parser: P) -> P:
    """CommonMark would take the signs out of `80*30*200`, `__init__.py` and `C:\\Users\\ana\\.ssh`."""
    parser.inline.ruler.before("escape", "as_written", _keep_as_written)
    return parser


def has_too_many_cells(text: str) -> bool:
    """The parser fills each short row of a table up to the width of its header."""
    cells = columns = 0
    for line in re.split(r"\r\n?|\n", text):
        if not line.strip(" \t"):
            columns = 0
        elif "-" in line and not line.strip(" \t>|:-"):
            columns = max(columns, sum("-" in cell for cell in line.split("|")))
        cells += columns
    # A cell that was written takes a character or more.
    return cells > min(max(len(text) // 2, _FEW_CELLS), _MAX_CELLS)
