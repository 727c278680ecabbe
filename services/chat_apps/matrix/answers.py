"""What stands in for an approval's buttons.

Clients send a reaction, and the id of the message that anything refers to, in the clear. So the homeserver could forge
the one and change the other. A number inside an encrypted message names both the approval and the answer.
"""

import re
import secrets
from collections.abc import Sequence

from housekey.chat_apps.interface import Entry, Span, Store

_REACTIONS = {"once": "👍", "deny": "👎"}
_NUMBER = re.compile(r"!\d{5}", re.A)


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def _reaction_for(data: str) -> str:
    return _REACTIONS.get(data.rpartition(":")[2], "")


async def offer(store: Store, buttons: Sequence[tuple[str, str]], with_reactions: bool) -> list[Span]:
    """The numbers are drawn at random, so that a slip of the finger is no other answer."""
    numbers: list[str] = []
    while len(set(numbers)) < len(buttons) or await store.get_all(numbers):
        numbers = [f"!{10_000 + secrets.randbelow(90_000)}" for _ in buttons]
    spans, offers = [("\nTo answer, send one of these:", "b")], list(zip(numbers, buttons, strict=True))
    await store.put(*(Entry(number, data, "numbers", 3000) for number, (_, data) in offers))
    for number, (label, data) in offers:
        other_way = f", or react with {_reaction_for(data)}" if with_reactions and _reaction_for(data) else ""
        spans += [("\n", ""), (number, "c"), (f" {label}{other_way}", "")]
    return spans


async def note_message(store: Store, event_id: str, buttons: Sequence[tuple[str, str]]) -> None:
    await store.put(Entry(f"asked/{event_id}", {_reaction_for(data): data for _, data in buttons}, "asked"))


async def meant_by_number(store: Store, number: str) -> str:
    return str(await store.get(number) or "")


async def meant_by_reaction(store: Store, event_id: str, sign: str) -> str:
    """A skin tone or a variation selector may follow the sign."""
    return str((await store.get(f"asked/{event_id}") or {}).get(sign[:1], "")) if sign else ""
