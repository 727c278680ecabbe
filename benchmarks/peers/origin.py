"""An HTTPS server that costs far less than any proxy in front of it. It answers 401 without the real token."""

import asyncio
import json
import random
import ssl
import sys

CHUNK_BYTES = 1 << 20


def _items(count: int) -> bytes:
    """Like a listing from an API, with ids, prose and links."""
    choose = random.Random(1)
    words = ["about", "the", "meeting", "on", "Thursday", "invoice", "please", "review", "key", "draft", "and", "send"]
    items = (
        {
            "id": (number := f"{choose.getrandbits(64):016x}"),
            "url": f"https://example.test/items/{number}",
            "text": " ".join(choose.choices(words, k=24)),
        }
        for _ in range(count)
    )
    return json.dumps({"items": list(items)}).encode()


SMALL = _items(4)
LARGE = {
    b"binary": (b"application/octet-stream", random.Random(1).randbytes(CHUNK_BYTES)),
    b"json": (b"application/json", _items(4000).ljust(CHUNK_BYTES)[:CHUNK_BYTES]),
}


async def _serve(token: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            if length := head.lower().partition(b"\r\ncontent-length:")[2].partition(b"\r")[0]:
                await reader.readexactly(int(length))
            _, kind, count, *_ = head.split(b" ", 2)[1].split(b"/")
            media_type, body = LARGE.get(kind, (b"application/json", SMALL))
            repeats = int(count) if kind in LARGE else 1
            status = b"200 OK" if b"Bearer " + token in head else b"401 Unauthorized"
            start = b"HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n"
            writer.write(start % (status, media_type, len(body) * repeats) + body)
            for _ in range(repeats - 1):
                await writer.drain()
                writer.write(body)
    except (asyncio.IncompleteReadError, OSError):
        writer.close()


async def main(identity: str, token: str) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(identity)
    server = await asyncio.start_server(lambda *ends: _serve(token.encode(), *ends), "127.0.0.1", ssl=tls, backlog=512)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
