"""Times as options take them."""

from datetime import datetime
from typing import Annotated

import typer

from housekey.cli.user_zone import own_zone
from housekey.common.errors import HousekeyError
from housekey.common.times import now, parse_duration, parse_time

Since = Annotated[str, typer.Option(metavar="TIME", help="From this time, or from this long ago, such as 2h.")]
Until = Annotated[str, typer.Option(metavar="TIME", help="Before this time, or before this long ago.")]


def moment(text: str) -> datetime | None:
    """Connect first, since a time is read in the zone that connecting learns."""
    if not text:
        return None
    try:
        return parse_time(text, own_zone())
    except HousekeyError:
        try:
            return now() - parse_duration(text)
        except HousekeyError:
            raise HousekeyError(f"{text!r} is neither a time like 2030-01-31T09:00 nor a duration like 2h.") from None
