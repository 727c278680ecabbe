"""Some services, such as Slack, say within a 200 that they have rejected a credential."""

from collections.abc import Mapping

from housekey.common.json_values import field_of, parsed

# Such a reply holds little else.
_MAX_BYTES = 4096


def rejection_in(document: object, rejected_when: Mapping[str, str]) -> str:
    """The service's word for it, or nothing."""
    for path, words in rejected_when.items():
        if (said := field_of(document, *path.split("."))) in words.split("|"):
            return str(said)
    return ""


class RejectionWatch:
    """A filter for a reply, which changes nothing."""

    def __init__(self, rejected_when: Mapping[str, str]) -> None:
        self._rejected_when, self._start = rejected_when, b""

    def feed(self, chunk: bytes, /) -> bytes:
        self._start += chunk[: _MAX_BYTES - len(self._start)]
        return chunk

    def finish(self) -> bytes:
        return b""

    @property
    def is_rejected(self) -> bool:
        return bool(rejection_in(parsed(self._start), self._rejected_when))
