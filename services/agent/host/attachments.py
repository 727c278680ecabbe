"""Files that come with a message. They are kept until the run has ended, and live on in its workspace."""

import re
from collections.abc import Sequence

from housekey.common.errors import HousekeyError
from housekey.v1.runs_pb2 import Attachment

MAX_FILES, MAX_BYTES = 10, 20 << 20


def checked_attachments(attachments: Sequence[Attachment]) -> dict[str, bytes]:
    """By a name that is safe as a path, and that no other has."""
    if len(attachments) > MAX_FILES or sum(len(each.content) for each in attachments) > MAX_BYTES:
        raise HousekeyError(f"A message may have {MAX_FILES} attachments, of {MAX_BYTES >> 20} MiB in all.")
    files: dict[str, bytes] = {}
    for each in attachments:
        last_part = re.sub(r"[\x00-\x1f\x7f]", "_", re.split(r"[/\\]", each.name)[-1])
        name = last_part.encode()[-200:].decode(errors="ignore").lstrip(". ") or "attachment"
        while name in files:
            name = f"_{name}"
        files[name] = each.content
    return files
