"""A stand-in for Discord, written from its documentation. It refuses what the real one refuses."""

import json
import re
import secrets
import time
from contextlib import suppress
from email import message_from_bytes, policy

from websockets.exceptions import ConnectionClosed

from housekey.evaluation.demo.local_server import Reply
from tests.support.chat_apps import DISCORD_SOCKET_HOSTS, App, json_reply, numbers
from tests.support.stack import eventually

GUILD, ROLE, _MESSAGE_CONTENT = "900", "901", 1 << 15


class Discord(App):
    def __init__(self, world, sockets):
        super().__init__()
        self.id, self.token = str(next(numbers)), f"{secrets.token_urlsafe(18)}.G1.{secrets.token_urlsafe(28)}"
        self.may_read_content, self.channels, self.answers, self.openings = True, {}, [], []
        self.broken_openings = 0
        self._events, self._connection, self._session, self._intents = [], None, "", 0
        world.routes["discord.com"], sockets.app = self._answer, self
        world.routes["cdn.discordapp.com"] = lambda request: Reply(body=self.content)
        self.content = b"eggs and flour"
        self.secrets = self.token

    @staticmethod
    def text_of(message):
        return re.sub(r"\\(.)|[*`]", lambda found: found[1] or "", message["content"])

    def serve(self, connection):
        connection.send(json.dumps({"op": 10, "d": {"heartbeat_interval": 2000}}))
        opening = json.loads(connection.recv())
        self.openings.append((opening["op"], connection.request.headers["Host"]))
        given = opening["d"]
        if self.broken_openings:
            self.broken_openings -= 1
            return connection.close(4000, "Unknown error.")
        if given["token"] != self.token:
            return connection.close(4004, "Authentication failed.")
        if given.get("intents", 0) & _MESSAGE_CONTENT and not self.may_read_content:
            return connection.close(4014, "Disallowed intent(s).")
        if opening["op"] == 6 and given["session_id"] != self._session:
            return connection.send(json.dumps({"op": 9, "d": False}))
        if opening["op"] == 2:
            self._events, self._session, self._intents = [], secrets.token_hex(16), given["intents"]
            self._note("READY", {"session_id": self._session, "resume_gateway_url": f"wss://{DISCORD_SOCKET_HOSTS[1]}"})
        for event in self._events[given.get("seq") or 0 :]:
            connection.send(event)
        self._connection = connection
        with suppress(ConnectionClosed):
            for _ in connection:
                connection.send(json.dumps({"op": 11}))
        if connection.close_code in (1000, 1001):
            self._session = ""
        return None

    def _note(self, kind, data):
        self._events.append(json.dumps({"op": 0, "t": kind, "s": len(self._events) + 1, "d": data}))
        return self._events[-1]

    def push(self, kind, data):
        eventually(lambda: self._connection).send(self._note(kind, data))

    def write(self, user, text, channel=None, is_overheard=False, is_missed=False, **more):
        message = {"id": str(next(numbers)), "type": 0, "author": {"id": str(user), "username": f"user{user}"}}
        message |= {"channel_id": channel or f"7{user}", "content": text, "attachments": []}
        if channel:
            is_readable = eventually(lambda: self._intents) & _MESSAGE_CONTENT
            message |= {
                "guild_id": GUILD,
                "content": text * bool(is_readable) if is_overheard else f"<@{self.id}> {text}",
            }
        (self._note if is_missed else self.push)("MESSAGE_CREATE", message := message | more)
        return message

    def write_file(self, user, text, name):
        url = f"https://cdn.discordapp.com/attachments/1/2/{name}?ex=1&hm=abc"
        return self.write(user, text, attachments=[{"filename": name, "url": url}])

    def write_voice(self, user, recording, seconds=4):
        self.content, url = recording, "https://cdn.discordapp.com/attachments/1/2/voice-message.ogg?ex=1&hm=abc"
        file = {"filename": "voice-message.ogg", "url": url, "duration_secs": seconds, "waveform": "AAAA"}
        self.write(user, "", flags=1 << 13, attachments=[file])

    def deliver_again(self, message):
        self.push("MESSAGE_CREATE", message)

    def press(self, user, message, label):
        [button] = [each for row in message["components"] for each in row["components"] if each["label"] == label]
        press = {"id": str(next(numbers)), "type": 3, "token": secrets.token_urlsafe(100), "user": {"id": str(user)}}
        self.push("INTERACTION_CREATE", press | {"data": {"custom_id": button["custom_id"], "component_type": 2}})

    def reconnect(self):
        connection, self._connection = self._connection, None
        connection.send(json.dumps({"op": 7, "d": None}))

    def _answer(self, request):
        if not request.headers["User-Agent"].startswith("DiscordBot ("):
            return json_reply({"code": 40333, "message": "internal network error"}, 403)
        if request.headers["Authorization"] != f"Bot {self.token}":
            return json_reply({"code": 0, "message": "401: Unauthorized"}, 401)
        match request.method, request.path.removeprefix("/api/v10/").split("/"):
            case "GET", ["users", "@me"]:
                return json_reply({"id": self.id, "username": "housekey", "bot": True})
            case "GET", ["applications", "@me"]:
                return json_reply({"flags": self.may_read_content << 19})
            case "GET", ["channels", which]:
                place = self.channels.get(which, {"type": 0})
                return json_reply({"id": which, "name": "general", "parent_id": "a-category"} | place)
            case "GET", ["guilds", _]:
                return json_reply({"roles": [{"id": GUILD}, {"id": ROLE, "tags": {"bot_id": self.id}}]})
            case "POST", ["channels", which, "typing"]:
                self.typing.append(which)
            case "POST", ["interactions", _, _, "callback"]:
                self.answers.append(json.loads(request.body)["data"]["content"])
            case _, ["channels", which, "messages", *replaced]:
                return self._take(request, {"channel": which, "id": next(iter(replaced), str(next(numbers)))})
        return Reply(204)

    def _take(self, request, message):
        self.send_times.append(time.monotonic())
        if self.failures:
            return self.failures.pop(0)()
        if request.headers["Content-Type"].startswith("multipart"):
            head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
            _, file = message_from_bytes(head + request.body, policy=policy.HTTP).iter_parts()
            self.documents.append({"name": file.get_filename(), "content": file.get_payload(decode=True)})
            return json_reply(message)
        message |= json.loads(request.body) | {"is_edit": request.method == "PATCH"}
        rows = [row["components"] for row in message["components"]]
        fits = len(rows) <= 5 and all(len(each["custom_id"]) <= 100 for row in rows for each in row)
        if not (fits and 0 < len(message["content"].strip()) <= 2000):
            return json_reply({"code": 50035, "message": "Invalid Form Body"}, 400)
        self.sent.append(message)
        return json_reply(message)
