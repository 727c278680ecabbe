"""Seals a backup with age, for some public keys or with a passphrase.

The library takes a passphrase only for what fits in memory. So such a backup is two age files in a row: a new identity
under the passphrase, as text, and then the archive for that identity.
"""

from collections.abc import Callable, Sequence
from io import BufferedReader
from typing import IO, Any

import pyrage

from housekey.common.errors import HousekeyError

_SEALED, _WITH_PASSPHRASE = b"age-encryption.org/", b"-----BEGIN AGE ENCRYPTED FILE-----"
_MAX_HEADER_LINES = 20
MIN_PASSPHRASE = 12


class _Watched:
    """The library says nothing when its last write fails."""

    def __init__(self, output: IO[bytes]) -> None:
        self._output, self._failures = output, list[BaseException]()

    def write(self, data: bytes) -> int:
        try:
            return self._output.write(data)
        except BaseException as error:
            self._failures.append(error)
            raise

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        if self._failures:
            raise self._failures[0]


class Seal:
    def __init__(self, recipients: Sequence[str], passphrase: str | None) -> None:
        if recipients and passphrase is not None:
            raise HousekeyError("A backup is sealed with a passphrase or for recipients, not both.")
        self._recipients, self._header = [_recipient(each.strip()) for each in recipients], b""
        if passphrase is not None:
            if len(passphrase) < MIN_PASSPHRASE:
                raise HousekeyError(f"The passphrase needs at least {MIN_PASSPHRASE} characters.")
            identity = pyrage.x25519.Identity.generate()
            self._recipients = [identity.to_public()]
            self._header = pyrage.passphrase.encrypt(f"{identity}\n".encode(), passphrase, armored=True)

    def write(self, archive: IO[bytes], output: IO[bytes]) -> None:
        output.write(self._header)
        try:
            with _Watched(output) as watched:
                pyrage.encrypt_io(archive, watched, self._recipients)
        except pyrage.EncryptError as error:
            raise HousekeyError(f"The backup cannot be written ({error}).") from None


def _recipient(text: str) -> Any:
    try:
        return (pyrage.ssh if text.startswith("ssh-") else pyrage.x25519).Recipient.from_str(text)
    except pyrage.RecipientError:
        # It is not repeated, since it may be the secret half.
        raise HousekeyError("A recipient is a public key that starts with age1, ssh-ed25519 or ssh-rsa.") from None


def _identities(text: str) -> list[Any]:
    try:
        if "PRIVATE KEY-----" in text:
            return [pyrage.ssh.Identity.from_buffer(text.encode())]
        lines = [line for each in text.splitlines() if (line := each.strip()) and not line.startswith("#")]
        return [pyrage.x25519.Identity.from_str(line) for line in lines]
    except pyrage.IdentityError:
        raise HousekeyError("The identity is neither age's secret key nor an SSH key without a passphrase.") from None


def is_sealed(source: BufferedReader) -> bool:
    return source.peek(1)[:1] in (_SEALED[:1], _WITH_PASSPHRASE[:1])


def unseal(source: BufferedReader, archive: IO[bytes], identity: str, ask_passphrase: Callable[[], str]) -> None:
    """Raises ValueError if it is damaged."""
    if source.peek(1)[:1] == _WITH_PASSPHRASE[:1]:
        identity = _open_header(source, ask_passphrase)
    elif not identity:
        if source.read(len(_SEALED)) != _SEALED:
            raise ValueError
        raise HousekeyError("The backup is sealed for an age or SSH key; give its secret half with --identity FILE.")
    try:
        pyrage.decrypt_io(source, archive, _identities(identity))
    except (pyrage.DecryptError, OSError) as error:
        if "No matching keys" in str(error):
            raise HousekeyError("The backup is sealed for another key than that identity.") from None
        if "No space left" in str(error):
            raise HousekeyError("The home's disk has no room for the backup.") from None
        raise ValueError from None


def _open_header(source: BufferedReader, ask_passphrase: Callable[[], str]) -> str:
    lines = [source.readline(100)]
    while not lines[-1].startswith(b"-----END"):
        if len(lines) > _MAX_HEADER_LINES or not lines[0].startswith(_WITH_PASSPHRASE):
            raise ValueError
        lines.append(source.readline(100))
    try:
        return str(pyrage.passphrase.decrypt(b"".join(lines), ask_passphrase()).decode())
    except pyrage.DecryptError:
        raise HousekeyError("That is not the backup's passphrase.") from None
