"""Envelope encryption. Each record has a key of its own, wrapped by the vault key and bound to its owner and name."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.keywrap import InvalidUnwrap, aes_key_unwrap, aes_key_wrap

from housekey.common.key_sources import KEY_BYTES

# A sealed record: the format, the wrapped key, the nonce, then AES-256-GCM's output.
_FORMAT = b"\x01"
_KEY_END = len(_FORMAT) + 40
_NONCE_END = _KEY_END + 12


@dataclass(frozen=True)
class Secret:
    """Prints without its value."""

    value: bytes = field(repr=False)


class VaultKey:
    def __init__(self, keys: Sequence[bytes]) -> None:
        """The first seals. The others only open, so that a rotation can stop halfway."""
        self.keys = keys

    def seal(self, secret: Secret, *name: str) -> bytes:
        key, nonce = os.urandom(KEY_BYTES), os.urandom(12)
        sealed = AESGCM(key).encrypt(nonce, secret.value, _binding(name))
        return _FORMAT + aes_key_wrap(self.keys[0], key) + nonce + sealed

    def unseal(self, sealed: bytes, *name: str) -> Secret:
        cipher = AESGCM(self._record_key(sealed))
        return Secret(cipher.decrypt(sealed[_KEY_END:_NONCE_END], sealed[_NONCE_END:], _binding(name)))

    def _record_key(self, sealed: bytes) -> bytes:
        for key in self.keys:
            with suppress(InvalidUnwrap):
                return aes_key_unwrap(key, sealed[len(_FORMAT) : _KEY_END])
        raise InvalidUnwrap


def _binding(name: tuple[str, ...]) -> bytes:
    return _FORMAT + json.dumps(name).encode()
