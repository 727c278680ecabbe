"""Users of a real Synapse, played by matrix-nio. Housekey reaches it through a relay, which can play a bad server."""

import asyncio
import io
import secrets
import tempfile
import threading
from contextlib import suppress
from urllib.parse import quote, unquote

import httpx
import nio
from nio.crypto import decrypt_attachment

from housekey.evaluation.demo.local_server import Reply
from tests.support.chat_apps import App, json_reply, numbers
from tests.support.stack import eventually
from tests.support.synapse import HOST

V3, PASSWORD = "/_matrix/client/v3", "made up"
ENCRYPTION = {"type": "m.room.encryption", "state_key": "", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}


class Matrix(App):
    """A user is known by a short name, and `11/phone` is a second session of `11`. Each group has `11` and `99`."""

    options = ("--host", HOST)

    def __init__(self, world, url, is_encrypted=True):
        super().__init__()
        self.url, self.is_encrypted, self._suffix = url, is_encrypted, secrets.token_hex(4)
        self.http, self._folder = httpx.Client(base_url=url, trust_env=False, timeout=90), tempfile.TemporaryDirectory()
        self.clients, self.rooms, self.unreadable, self._forged, self._tasks = {}, {}, [], [], []
        # A function that may answer a request in Synapse's place.
        self.interfere = lambda request: None
        self.bot, self.secrets = self.id_of("agent"), self.log_in("agent")["access_token"]
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        world.routes[HOST] = self._relay

    def close(self):
        async def close():
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            for client in self.clients.values():
                await client.close()
                client.store.database.close()

        self._do(close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._folder.cleanup()

    def _do(self, work):
        result = asyncio.run_coroutine_threadsafe(work, self._loop).result(60)
        assert not isinstance(result, nio.ErrorResponse), result
        return result

    def id_of(self, user):
        return f"@u{user.partition('/')[0]}-{self._suffix}:{HOST}"

    def log_in(self, user):
        name = self.id_of(user)[1:].partition(":")[0]
        new = {"username": name, "password": PASSWORD, "auth": {"type": "m.login.dummy"}, "inhibit_login": True}
        self.http.post(f"{V3}/register", json=new)
        login = {"type": "m.login.password", "identifier": {"type": "m.id.user", "user": name}, "password": PASSWORD}
        return self.http.post(f"{V3}/login", json=login).raise_for_status().json()

    def call(self, token, method, path, **body):
        headers = {"Authorization": f"Bearer {token}"}
        return self.http.request(method, V3 + path, json=body or None, headers=headers).raise_for_status().json()

    def client(self, user):
        async def start(login):
            client = nio.AsyncClient(self.url, store_path=self._folder.name)
            client.restore_login(login["user_id"], login["device_id"], login["access_token"])
            client.add_event_callback(lambda room, event: self._note(user, client, room, event), nio.Event)
            await client.keys_upload()
            await client.sync()
            self._tasks.append(asyncio.create_task(client.sync_forever(30_000)))
            return client

        if user not in self.clients:
            self.clients[user] = self._do(start(self.log_in(user)))
        return self.clients[user]

    def _note(self, user, client, room, event):
        if event.sender != self.bot or "state_key" in event.source:
            return
        if isinstance(event, nio.MegolmEvent):
            self.unreadable.append(user)
            return
        place = next(name for name, each in self.rooms.items() if each == room.room_id)
        message = event.source["content"] | {"channel": place, "id": event.event_id, "reader": user}
        message["was_encrypted"] = event.decrypted
        if file := message.get("file", message if "url" in message else None):
            path = f"/_matrix/client/v1/media/download/{file['url'].removeprefix('mxc://')}"
            data = stored = self.http.get(path, headers={"Authorization": f"Bearer {client.access_token}"}).content
            if "key" in file:
                data = decrypt_attachment(stored, file["key"]["k"], file["hashes"]["sha256"], file["iv"])
            self.documents.append(message | {"name": message["body"], "content": data, "stored": stored})
        else:
            self.sent.append(message)

    @staticmethod
    def text_of(message):
        return message.get("m.new_content", message)["body"]

    def rooms_of_the_bot(self):
        return self.call(self.secrets, "GET", "/joined_rooms")["joined_rooms"]

    def room(self, user, channel=None, awaits_bot=True):
        """A chat is made when it is first written in."""
        if (name := channel or user.partition("/")[0]) not in self.rooms:
            eventually(self._has_keys)
            state, others = [ENCRYPTION] * self.is_encrypted, [self.client("99")] if channel else []
            invited = [self.bot, *(each.user_id for each in others)]
            made = self._do(self.client(user).room_create(invite=invited, initial_state=state, name=channel))
            self.rooms[name] = made.room_id
            for each in others:
                self._do(each.join(made.room_id))
        client, room = self.client(user), self.rooms[name]
        eventually(lambda: room in client.rooms and client.rooms[room].encrypted == self.is_encrypted)
        if awaits_bot:  # or the client might encrypt for nobody
            eventually(lambda: self.bot in client.rooms[room].users.keys() - client.rooms[room].invited_users.keys())
            eventually(lambda: not self.is_encrypted or client.device_store[self.bot])
        return room

    def _has_keys(self):
        return self.call(self.secrets, "POST", "/keys/query", device_keys={self.bot: []})["device_keys"].get(self.bot)

    def send(self, user, content, channel=None, kind="m.room.message"):
        """Returns the event as the homeserver has it."""
        room, client = self.room(user, channel, awaits_bot=user != "99"), self.client(user)
        sent = self._do(client.room_send(room, kind, content, ignore_unverified_devices=True))
        return self.call(client.access_token, "GET", f"/rooms/{room}/event/{quote(sent.event_id)}")

    def send_in_the_clear(self, user, text, channel=None):
        path = f"/rooms/{self.room(user, channel)}/send/m.room.message/{next(numbers)}"
        return self.call(self.client(user).access_token, "PUT", path, msgtype="m.text", body=text)

    def write(self, user, text, channel=None, is_overheard=False, **more):
        content = {"msgtype": "m.text", "body": text}
        if channel and not is_overheard:
            pill = f'<a href="https://matrix.to/#/{self.bot}">Agent</a>: {text}'
            content |= {"body": f"Agent: {text}", "format": "org.matrix.custom.html", "formatted_body": pill}
            content["m.mentions"] = {"user_ids": [self.bot]}
        return self.send(user, content | more, channel)

    def uploaded(self, user, data):
        uploading = self.client(user).upload(io.BytesIO(data), encrypt=self.is_encrypted, filesize=len(data))
        done, keys = self._do(uploading)
        return {"file": keys | {"url": done.content_uri}} if keys else {"url": done.content_uri}

    def write_file(self, user, text, name):
        file = self.uploaded(user, b"eggs and flour")
        return self.send(user, {"msgtype": "m.file", "body": text or name, "filename": name} | file)

    def write_voice(self, user, recording, seconds=4):
        note = {"msgtype": "m.audio", "body": "Voice message", "org.matrix.msc3245.voice": {}}
        self.send(user, note | {"info": {"duration": seconds * 1000}} | self.uploaded(user, recording))

    def react(self, user, message, sign):
        relation = {"rel_type": "m.annotation", "event_id": message["id"], "key": sign}
        self.send(user, {"m.relates_to": relation}, kind="m.reaction")

    @staticmethod
    def number_of(message, label):
        return next(line.split()[0] for line in message["body"].splitlines() if line[7:].startswith(label))

    def press(self, user, message, label):
        self.write(user, self.number_of(message, label))

    def forget_room_key(self, user):
        """As /discardsession does."""

        async def forget():
            self.client(user).invalidate_outbound_session(self.rooms[user])

        self._do(forget())

    def deliver_again(self, event):
        """Under another id, as only a homeserver could."""
        self._forged.append(event | {"event_id": f"$again{next(numbers)}"})
        self.wake()
        eventually(lambda: not self._forged)

    def wake(self):
        self.call(self.secrets, "PUT", f"/sendToDevice/m.dummy/{next(numbers)}", messages={self.bot: {"*": {}}})

    def _relay(self, request):
        if "/typing/" in request.path:
            self.typing.append(unquote(request.path.split("/")[5]))
        if "/send/" in request.path and self.failures:
            return self.failures.pop(0)()
        return self.interfere(request) or self.pass_on(request)

    def pass_on(self, request):
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type") if name in request.headers}
        with suppress(httpx.TransportError):
            reply = self.http.request(request.method, request.path, content=request.body, headers=headers)
            if request.path.startswith(f"{V3}/sync") and self._forged:
                return json_reply(self._with_forged(reply.json()))
            return Reply(reply.status_code, reply.content, {"Content-Type": reply.headers["Content-Type"]})
        return Reply(502, b"{}")

    def _with_forged(self, update):
        while self._forged:
            event = self._forged.pop(0)
            room = update.setdefault("rooms", {}).setdefault("join", {}).setdefault(event["room_id"], {})
            room.setdefault("timeline", {}).setdefault("events", []).append(event)
        return update
