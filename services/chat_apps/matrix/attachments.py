"""Files. In an encrypted room the homeserver holds only their ciphertext, and the message has the key and a digest."""

import hashlib
import json
import re
import secrets
from typing import Any

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from housekey.chat_apps import replies
from housekey.chat_apps.interface import Access, OpenRun, SendError
from housekey.chat_apps.matrix.encryption import decoded, encoded
from housekey.chat_apps.matrix.server import MALFORMED, TooLargeError, exchange, text_at
from housekey.common.errors import StateError
from housekey.common.proxy_client.system_runs import SystemRun

_ADDRESS = re.compile(r"mxc://([\w\[][\w.:\[\]-]{0,254}/[\w-]{1,255})", re.A)
_UPLOADING = Access("matrix", ("matrix.upload",), ("upload",))


def _ciphered(data: bytes, key: bytes, start: bytes) -> bytes:
    """The same step encrypts and decrypts."""
    return Cipher(algorithms.AES256(key), modes.CTR(start)).encryptor().update(data)


def reference_to(content: dict[str, Any]) -> str:
    if "file" not in content:
        return json.dumps({"url": text_at(content, "url")})
    places = {"url": ("url",), "key": ("key", "k"), "start": ("iv",), "digest": ("hashes", "sha256")}
    return json.dumps({name: text_at(content, "file", *path) for name, path in places.items()})


async def download(run: SystemRun, reference: str) -> bytes:
    file = json.loads(reference)
    if not (found := _ADDRESS.fullmatch(file["url"])):
        raise StateError("Matrix does not hold it.")
    try:
        path = f"client/v1/media/download/{found[1]}"
        data = (await exchange(run, "GET", path, None, "", 120, replies.MAX_FILE_BYTES)).body
    except TooLargeError:
        raise StateError(f"It is larger than {replies.MAX_FILE_BYTES >> 20} MiB.") from None
    if "key" not in file:
        return data
    try:
        if hashlib.sha256(data).digest() != decoded(file["digest"]):
            raise StateError("What the homeserver gave is not the file that you sent.")
        return _ciphered(data, decoded(file["key"]), decoded(file["start"]))
    except MALFORMED:
        raise StateError("Its key is damaged.") from None


async def upload(open_run: OpenRun, data: bytes, media_type: str, is_encrypted: bool) -> dict[str, Any]:
    """Returns the part of a message that leads to it."""
    key, start = secrets.token_bytes(32), secrets.token_bytes(8) + bytes(8)
    if is_encrypted:
        data, media_type = _ciphered(data, key, start), "application/octet-stream"
    async with open_run(_UPLOADING) as run:
        reply = await exchange(run, "POST", "media/v3/upload", data, media_type, replies.UPLOAD_SECONDS, 1 << 20)
    if not (url := text_at(replies.document_of(reply), "content_uri")):
        raise SendError("The homeserver gave it no address.", "failed")
    if not is_encrypted:
        return {"url": url}
    web_key = {"kty": "oct", "alg": "A256CTR", "ext": True, "key_ops": ["encrypt", "decrypt"], "k": encoded(key, b"-_")}
    digests = {"sha256": encoded(hashlib.sha256(data).digest())}
    return {"file": {"v": "v2", "url": url, "key": web_key, "iv": encoded(start), "hashes": digests}}
