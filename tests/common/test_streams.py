import asyncio
import ssl

from housekey.common.streams import keep_alive
from housekey.evaluation.demo.local_server import practice_tls


def test_a_tls_stream_whose_peer_has_left_still_reads_to_its_end(tmp_path):
    async def scenario():
        accepted, tls = asyncio.Queue(), practice_tls(["a.test"], tmp_path / "ca.pem")
        async with await asyncio.start_server(lambda *ends: accepted.put_nowait(ends), "127.0.0.1", ssl=tls) as server:
            trusting = ssl.create_default_context(cafile=tmp_path / "ca.pem")
            _, peer = await asyncio.open_connection(
                *server.sockets[0].getsockname(), ssl=trusting, server_hostname="a.test"
            )
            reader, writer = await accepted.get()
            peer.close()
            await writer.wait_closed()

            keep_alive(writer)

            assert await reader.read() == b""

    asyncio.run(scenario())
