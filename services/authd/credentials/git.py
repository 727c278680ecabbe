"""What git needs in a sandbox: its logins, and the author of its commits."""

import re
import shlex
from collections.abc import Iterable

from housekey.common.errors import HousekeyError

_GIT_HELPER = '!f() {{ echo username={user}; echo "password=${variable}"; }}; f'
_AUTHOR = re.compile(r"([^<>]{1,200}?) ?<([^<>@\s]{1,100}@[^<>@\s]{1,200})>")


def checked_author(written: str) -> str:
    if (author := " ".join(written.split())) and not (author.isprintable() and _AUTHOR.fullmatch(author)):
        raise HousekeyError("An author is a name and an address, like Ana Silva <ana@example.com>.")
    return author


def git_variables(logins: Iterable[tuple[str, str, str]], author: str) -> dict[str, str]:
    """Lets git sign in unasked. Each login is a host, a user's name, and the variable that holds the placeholder."""
    settings = {
        f"credential.https://{host}.helper": _GIT_HELPER.format(user=shlex.quote(user), variable=name)
        for host, user, name in reversed(list(logins))
    }
    if named := _AUTHOR.fullmatch(author):
        settings |= {"user.name": named[1], "user.email": named[2]}
    variables = {"GIT_CONFIG_COUNT": str(len(settings)), "EMAIL": "agent@housekey.invalid"}
    for index, (key, value) in enumerate(settings.items()):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return variables
