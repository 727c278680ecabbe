"""Stand-ins for Telegram and Slack, written from their documentation. They refuse what the real ones refuse."""

import itertools
import json
import secrets
import threading
import time
from contextlib import suppress
from email import message_from_bytes, policy
from functools import partial
from urllib.parse import parse_qsl

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from housekey.evaluation.demo.local_server import Reply, practice_tls
from tests.support.stack import eventually

SOCKET_HOST = "wss-primary.slack.com"
DISCORD_SOCKET_HOSTS = ("gateway.discord.gg", "gateway-us-east1-b.discord.gg")
numbers = itertools.count(1000)


def json_reply(document, status=200, **headers):
    return Reply(status, json.dumps(document).encode(), {"Content-Type": "application/json", **headers})


def telegram_complaint(message):
    data = message["text"].encode("utf-16-le")
    if not message["text"].strip():
        return "message text is empty"
    if len(data) > 2 * 4096:
        return "message is too long"
    for entity in message.get("entities", []):
        start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
        if not 0 <= start < end <= len(data) or "\ufffd" in data[start:end].decode("utf-16-le", "replace"):
            return "can't parse entities"
    buttons = [button for row in message.get("reply_markup", {}).get("inline_keyboard", []) for button in row]
    return "BUTTON_DATA_INVALID" if any(len(each["callback_data"].encode()) > 64 for each in buttons) else ""


class App:
    """`sent` holds what it accepted. Each of `failures`, a function, answers one send in its place."""

    # For `channels add`.
    options = ()

    def __init__(self):
        self.sent, self.documents, self.failures, self.send_times, self.typing = [], [], [], [], []

    def close(self):
        """For one that holds requests up."""

    def await_message(self, words, to=None):
        def is_it(message):
            return words in self.text_of(message) and to in (None, message.get("chat_id"), message.get("channel"))

        return eventually(lambda: next(filter(is_it, self.sent), None))


class Telegram(App):
    def __init__(self, world):
        super().__init__()
        self.id, self.answers, self.polls_hang, self.hanging_count = next(numbers), [], False, 0
        self.token = f"{self.id}:{secrets.token_urlsafe(24)}"
        self.updates, self._changed, self._is_closed = [], threading.Condition(), False
        self.longest_poll_seconds, self.files, self._later, self.refuses_voice = 60, {}, [], None
        world.routes["api.telegram.org"], self.secrets = self._answer, self.token

    @staticmethod
    def text_of(message):
        return message["text"]

    def push(self, **update):
        with self._changed:
            self.updates.append({"update_id": next(numbers), **update})
            self._changed.notify_all()

    def write(self, sender, text, group=None, **more):
        chat = {"id": group, "type": "supergroup", "title": "Family"} if group else {"id": sender, "type": "private"}
        message = {"message_id": next(numbers), "from": {"id": sender, "first_name": "Someone"}, "chat": chat}
        self.push(message=(message := message | ({"text": text} if text else {}) | more))
        return message

    def write_file(self, sender, text, name):
        return self.write(sender, "", caption=text, document={"file_id": name, "file_name": name})

    def write_voice(self, sender, recording, seconds=4, is_forward=False):
        self.files[name := str(next(numbers))] = recording
        origin = {"forward_origin": {"type": "hidden_user", "sender_user_name": "Someone"}} if is_forward else {}
        self.write(sender, "", voice={"file_id": name, "duration": seconds, "mime_type": "audio/ogg"}, **origin)

    def deliver_again(self, message):
        self.push(message=message)

    def write_album(self, sender, caption, files):
        """Each file is a message, which comes only after the poll that took the one before. The last has the words."""
        self.files, album = self.files | files, str(next(numbers))
        messages = [{"media_group_id": album, "document": {"file_name": name, "file_id": name}} for name in files]
        messages[-1]["caption"] = caption
        first, *self._later = (partial(self.write, sender, "", **each) for each in messages)
        first()

    def press(self, sender, message, label):
        rows = message["reply_markup"]["inline_keyboard"]
        [data] = [button["callback_data"] for row in rows for button in row if button["text"] == label]
        self.push(callback_query={"id": str(next(numbers)), "from": {"id": sender}, "data": data})

    def await_confirmed(self):
        eventually(lambda: not self.updates)

    def close(self):
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _answer(self, request):
        if (name := request.path.removeprefix(f"/file/bot{self.token}/documents/")) != request.path:
            return Reply(body=self.files.get(name, b"eggs and flour"), headers={"Content-Type": "text/plain"})
        token, _, method = request.path.removeprefix("/bot").partition("/")
        if token != self.token:
            return json_reply({"ok": False, "error_code": 401, "description": "Unauthorized"}, 401)
        if method in ("sendDocument", "sendVoice"):
            return self._take_document(request, method.removeprefix("send").lower())
        arguments = json.loads(request.body or "{}")
        if method in ("sendMessage", "editMessageText"):
            self.send_times.append(time.monotonic())
            if self.failures:
                return self.failures.pop(0)()
            if complaint := telegram_complaint(arguments):
                return json_reply({"ok": False, "error_code": 400, "description": f"Bad Request: {complaint}"}, 400)
            self.sent.append(result := {"message_id": next(numbers), "method": method} | arguments)
        elif method == "getUpdates":
            result = self._poll(arguments)
        elif method == "sendChatAction":
            result = self.typing.append(arguments["chat_id"]) or True
        elif method == "answerCallbackQuery":
            self.answers.append(arguments["text"])
            result = True
        else:
            me = {"id": self.id, "is_bot": True, "username": "house_bot"}
            result = {"getMe": me, "getFile": {"file_path": f"documents/{arguments.get('file_id')}"}}[method]
        return json_reply({"ok": True, "result": result})

    def _take_document(self, request, kind):
        if self.failures:
            return self.failures.pop(0)()
        if kind == "voice" and self.refuses_voice:
            return self.refuses_voice
        head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        parts = message_from_bytes(head + request.body, policy=policy.HTTP).iter_parts()
        fields = {part.get_param("name", header="content-disposition"): part for part in parts}
        document = fields.pop(kind)
        if not (content := document.get_payload(decode=True)):
            return json_reply(
                {"ok": False, "error_code": 400, "description": "Bad Request: file must be non-empty"}, 400
            )
        self.documents.append({name: part.get_payload() for name, part in fields.items()})
        self.documents[-1] |= {"name": document.get_filename(), "content": content}
        if kind == "voice":
            self.documents[-1]["is_voice"] = content[:4] == b"OggS" and content[28:36] == b"OpusHead"
        return json_reply({"ok": True, "result": {"message_id": next(numbers)}})

    def _poll(self, arguments):
        with self._changed:
            self.hanging_count += self.polls_hang
            self._changed.wait_for(lambda: self._is_closed or not self.polls_hang)
            self.updates[:] = [each for each in self.updates if each["update_id"] >= arguments.get("offset", 0)]
            seconds = min(arguments.get("timeout", 0), self.longest_poll_seconds)
            self._changed.wait_for(lambda: self._is_closed or self.updates, seconds)
            taken = self.updates[: arguments.get("limit", 100)]
            if taken and self._later:
                self._later.pop(0)()
            return taken


class AppSockets:
    """The WebSocket server of Slack and of Discord. `app` is the one that it belongs to now."""

    hosts = (SOCKET_HOST, *DISCORD_SOCKET_HOSTS)

    def __init__(self, folder):
        self.ca_file, self.app = folder / "slack-ca.pem", None
        self._server = serve(
            lambda each: self.app.serve(each), "127.0.0.1", 0, ssl=practice_tls(self.hosts, self.ca_file)
        )
        self.address = f"127.0.0.1:{self._server.socket.getsockname()[1]}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._server.shutdown()


class Slack(App):
    def __init__(self, world, sockets):
        super().__init__()
        self.id, self.connections, self._tickets, self._acknowledged = f"UBOT{next(numbers)}", [], set(), set()
        self.bot_token, self.app_token = f"xoxb-{secrets.token_hex(16)}", f"xapp-{secrets.token_hex(16)}"
        self.content = b"eggs and flour"
        self.secrets = f"{self.bot_token}\n{self.app_token}"
        world.routes["slack.com"], sockets.app = self._answer, self
        world.routes["files.slack.com"], self._uploads, self.may_upload = self._answer_for_files, {}, True

    @staticmethod
    def text_of(message):
        sections = message["blocks"][0]["elements"]
        return "".join(each.get("text") or each["url"] for section in sections for each in section["elements"])

    def serve(self, connection):
        self._tickets.remove(connection.request.path.partition("ticket=")[2].partition("&")[0])
        connection.send(json.dumps({"type": "hello", "num_connections": 1}))
        self.connections.append(connection)
        with suppress(ConnectionClosed):
            for text in connection:
                self._acknowledged.add(json.loads(text)["envelope_id"])

    def push(self, kind, payload):
        """Returns once it is acknowledged."""
        envelope = {"type": kind, "envelope_id": secrets.token_hex(8), "payload": payload}
        eventually(lambda: self.connections)[-1].send(json.dumps(envelope))
        eventually(lambda: envelope["envelope_id"] in self._acknowledged)

    def write(self, user, text, channel=None, is_overheard=False, **more):
        event = {"type": "app_mention", "channel": channel, "text": f"<@{self.id}> {text}"}
        event |= {"type": "message", "channel_type": "channel", "text": text} if is_overheard else {}
        event = event if channel else {"type": "message", "channel_type": "im", "channel": f"D{user}", "text": text}
        self.push("events_api", {"event": (event := event | {"user": user, "ts": f"{next(numbers)}.000100"} | more)})
        return event

    def write_file(self, user, text, name):
        file = {"name": name, "user": user, "url_private": f"https://files.slack.com/files-pri/T1-F1/{name}"}
        return self.write(user, text, subtype="file_share", files=[file])

    def write_voice(self, user, recording, seconds=4):
        self.content, url = recording, "https://files.slack.com/files-tmb/T1-F1/audio_message_audio.mp4"
        file = {"name": "audio_message.m4a", "subtype": "slack_audio", "duration_ms": seconds * 1000}
        file |= {"url_private": url, "user": user}
        self.write(user, "", subtype="file_share", files=[file])

    def deliver_again(self, event):
        self.push("events_api", {"event": event})

    def press(self, user, message, label):
        [button] = [each for each in message["blocks"][1]["elements"] if each["text"]["text"] == label]
        self.push("interactive", {"type": "block_actions", "user": {"id": user}, "actions": [button]})

    def renew(self):
        count = len(self.connections)
        self.connections[-1].send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))
        eventually(lambda: len(self.connections) > count)

    @staticmethod
    def _is_from(request, token):
        return request.headers.get("Authorization") == f"Bearer {token}"

    def _answer_for_files(self, request):
        if not request.path.startswith("/upload/v1/"):
            return Reply(200 if self._is_from(request, self.bot_token) else 403, self.content)
        upload = next(each for each in self._uploads.values() if request.path.endswith(each["ticket"]))
        upload["content"] = request.body
        return Reply(body=b"OK - %d" % len(request.body), headers={"Content-Type": "text/plain"})

    def _begin_upload(self, request):
        if not self.may_upload:
            return json_reply({"ok": False, "error": "missing_scope", "needed": "files:write"})
        if not (fields := dict(parse_qsl(request.body.decode()))).get("length", "0").strip("0"):
            return json_reply({"ok": False, "error": "invalid_arguments"})
        file_id, ticket = f"F{next(numbers)}", secrets.token_urlsafe(60)
        self._uploads[file_id] = {"ticket": ticket, "name": fields["filename"], "length": int(fields["length"])}
        return json_reply({"ok": True, "upload_url": f"https://files.slack.com/upload/v1/{ticket}", "file_id": file_id})

    def _finish_upload(self, arguments):
        upload = self._uploads.pop(arguments.pop("files")[0]["id"])
        assert upload["length"] == len(upload["content"])
        self.documents.append(arguments | {"name": upload["name"], "content": upload["content"]})
        return json_reply({"ok": True})

    def _answer(self, request):
        method = request.path.removeprefix("/api/")
        if not self._is_from(request, self.app_token if method == "apps.connections.open" else self.bot_token):
            return json_reply({"ok": False, "error": "invalid_auth"})
        if method == "apps.connections.open":
            self._tickets.add(ticket := secrets.token_hex(16))
            return json_reply({"ok": True, "url": f"wss://{SOCKET_HOST}/link/?ticket={ticket}&app_id=A1"})
        if method == "files.getUploadURLExternal":
            return self._begin_upload(request)
        if method == "files.completeUploadExternal":
            return self._finish_upload(json.loads(request.body))
        if method == "auth.test":
            return json_reply({"ok": True, "user": "housekey", "user_id": self.id, "bot_id": "B1"})
        self.send_times.append(time.monotonic())
        if self.failures:
            return self.failures.pop(0)()
        self.sent.append(message := {"ts": f"{next(numbers)}.000200", "method": method} | json.loads(request.body))
        return json_reply({"ok": True, "ts": message["ts"]})
