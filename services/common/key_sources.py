"""Where a key is kept: the environment, the OS keyring, a file of the operator's, or a file of our own."""

import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from housekey.common.errors import StateError
from housekey.common.files import read_edited_file, write_private_file
from housekey.common.home import DATA_KEY_FILE, DATA_KEY_VARIABLE, VAULT_KEY_FILE, VAULT_KEY_VARIABLE, Home
from housekey.common.settings import KeyPlace

KEY_BYTES = 32


class KeyKind(NamedTuple):
    title: str
    file: str
    variable: str
    section: str
    keyring_service: str


VAULT_KEY = KeyKind("The vault's key", VAULT_KEY_FILE, VAULT_KEY_VARIABLE, "vault", "housekey")
DATA_KEY = KeyKind("The data key", DATA_KEY_FILE, DATA_KEY_VARIABLE, "encryption", "housekey-data")


class KeySource:
    """Its methods may block, since a keyring may ask to be unlocked."""

    def __init__(self, home: Home, kind: KeyKind, settings: KeyPlace) -> None:
        self.kind, self.own_file, self._entry = kind, home.state / kind.file, str(home.path)
        self.given = os.environ.get(kind.variable, "")
        self._file = home.locate(settings.key_file) if settings.key_file else None
        self.is_managed = bool(self.given or self._file)
        self.uses_keyring = settings.keyring and not self.is_managed
        # The settings may name that very file.
        names_own = self._file is not None and not self.given and self._file.resolve() == self.own_file.resolve()
        self.is_own_file = names_own or not (self.is_managed or self.uses_keyring)
        places = (self.given and kind.variable, self._file, self.uses_keyring and "the OS keyring")
        self.name = str(next(filter(None, places), self.own_file))

    def hide(self) -> None:
        """No program that this process starts then inherits it."""
        os.environ.pop(self.kind.variable, None)

    def find_outside(self) -> list[bytes]:
        text = self.given or (read_edited_file(self._file, self.name) if self._file else "")
        if self.uses_keyring:
            text = self._keyring("get_password") or ""
        return parse_keys(text, self.kind, self.name) if text or self.is_managed else []

    def find_own(self) -> list[bytes]:
        name = str(self.own_file)
        return parse_keys(read_edited_file(self.own_file, name), self.kind, name) if self.own_file.exists() else []

    def find(self) -> list[bytes]:
        """Our own file counts too for as long as it is there, which is how the key moves to another source."""
        return self.find_outside() + self.find_own()

    def load(self, may_create: bool) -> list[bytes]:
        if not (keys := self.find()):
            if not may_create:
                raise StateError(f"{self.kind.title} is missing from {self.name}; restore it from a backup.")
            self.save(keys := [os.urandom(KEY_BYTES)])
        return keys

    def save(self, keys: Sequence[bytes]) -> None:
        if self.uses_keyring:
            self._keyring("set_password", format_keys(keys))
            # Some back ends take a password and keep nothing.
            if self._keyring("get_password") != format_keys(keys):
                raise StateError(
                    f"The OS keyring does not keep what it is given; turn off {self.kind.section}.keyring."
                )
        elif not self.is_managed:
            write_private_file(self.own_file, format_keys(keys).encode())

    def remove_own_file(self) -> None:
        if not self.is_own_file:
            self.own_file.unlink(missing_ok=True)

    def _keyring(self, operation: str, *arguments: str) -> Any:
        import keyring  # slow to import

        try:
            return getattr(keyring, operation)(self.kind.keyring_service, self._entry, *arguments)
        except Exception as error:  # its back ends' errors share no base class
            advice = f"unlock it, or turn off {self.kind.section}.keyring"
            raise StateError(f"The OS keyring cannot be used ({type(error).__name__}); {advice}.") from None


def format_keys(keys: Sequence[bytes]) -> str:
    return ",".join(key.hex() for key in keys)


def parse_keys(text: str, kind: KeyKind, place: str) -> list[bytes]:
    words = text.replace(",", " ").split()
    if not words or not all(re.fullmatch(r"[0-9a-fA-F]{64}", word) for word in words):
        raise StateError(f"{kind.title} in {place} is damaged: it should be 64 hexadecimal digits.")
    return [bytes.fromhex(word) for word in words]
