"""A PDF's text, page by page. A page that has none, such as a scan, is shown as a picture."""

from pathlib import Path

from housekey.agent.harness.outputs import MAX_DOCUMENT_CHARACTERS, Output, ToolError
from housekey.agent.harness.reading.pictures import LONGEST_SIDE, to_show
from housekey.formats.documents.pdf import LockedError, open_pdf, pages_of

_MAX_PAGES, _MAX_SHOWN = 2000, 3
_HOW_TO_SEE = "the skill `documents` says how to see a page"


def read_pdf(file: Path) -> Output:
    try:
        document = open_pdf(file)
    except LockedError:
        raise ToolError("is locked with a password. Ask the owner for an unlocked copy.") from None
    parts, pictures, shown, size = [], dict[str, str](), 0, 0
    for number, (page, text) in enumerate(pages_of(document), 1):
        if not text and shown < _MAX_SHOWN:
            pictures |= to_show(page.render(LONGEST_SIDE / max(page.get_size())).to_pil())
            text, shown = "(It has no text, and may be a scan. It comes as a picture.)", shown + 1
        parts.append(f"## Page {number} of {len(document)}\n{text or f'(It has no text; {_HOW_TO_SEE}.)'}")
        if ((size := size + len(text)) > MAX_DOCUMENT_CHARACTERS or number == _MAX_PAGES) and number < len(document):
            parts.append("(The later pages are left out. Read them with pypdfium2 in the shell.)")
            break
    return Output("\n\n".join(parts), pictures)
