"""What each built-in connector makes of a request. A row is a request, then its action, risk and targets."""

import base64
import json

import pytest

from housekey.sentinel.decision.cases import open_case
from housekey.sentinel.policy.built_ins import built_in_connectors
from housekey.sentinel.policy.compiler import compile_policy
from housekey.v1.decisions_pb2 import DecideRequest
from tests.sentinel.rig import http

SELF_HOSTED = ("caldav", "searxng", "home-assistant", "jira", "matrix")
POLICY = compile_policy(
    {f"connectors/{name}.yaml": f"based_on: {name}\nhosts: {name}.test" for name in SELF_HOSTED}, {}
)
OLD, NEW, NONE = "1" * 40, "2" * 40, "0" * 40
LETTER = "To: ben@example.com\nBcc: cy@example.org\nSubject: Hi\n\nHello."
RAW = base64.urlsafe_b64encode(LETTER.encode()).decode()
FORM, MAIL, GIT = "application/x-www-form-urlencoded", "message/rfc822", "application/x-git-receive-pack-request"


def push(*lines):
    return "".join(f"{len(line) + 4:04x}{line}" for line in lines) + "0000PACK", GIT


def mutation(text):
    return {"query": f"mutation {{ {text} {{ id }} }}"}


PUSH, ME, EVENTS = "POST /ana/app.git/git-receive-pack", "/gmail/v1/users/me", "/calendar/v3/calendars/primary/events"
GRAPH, FILES, SHEET, APP = "/v1.0/me", "/drive/v3/files", "/v4/spreadsheets/s1", "/api/v4/projects/ana%2Fapp"
TO_BEN, SERVICES = {"toRecipients": [{"emailAddress": {"address": "ben@example.com"}}]}, "POST /api/services"
# The risk "person" stands for a hand-off, and a ? after it for a request that was not understood.
TABLES = {
    "github": [
        ("GET /ana/app.git/info/refs?service=git-receive-pack", "fetch read ana/app"),
        ("POST /ana/app/git-upload-pack", "fetch read ana/app"),
        (PUSH, ("0000", GIT), "fetch read ana/app"),
        (PUSH, push(f"shallow {OLD}", f"{OLD} {NEW} refs/heads/main\0 report-status"), "push write ana/app"),
        ("POST /ana/app/git-receive-pack", push(f"{NONE} {NEW} refs/tags/v1"), "push write ana/app"),
        (PUSH, push(f"{OLD} {NEW} refs/heads/a", f"{OLD} {NONE} refs/heads/b"), "delete critical ana/app"),
        (PUSH, ("0000" + push(f"{OLD} {NEW} refs/heads/a")[0], GIT), "delete critical?"),
        (PUSH, push("push-cert\0 report-status"), "delete critical?"),
        (PUSH, push(*[f"{OLD} {NEW} refs/heads/a"] * 1001), "delete critical?"),
        (PUSH, ("ffff", GIT), "delete critical?"),
        (PUSH, "delete critical?"),
        ("GET /repos/ana/app/issues?state=open", "read read ana/app"),
        ("GET /search/code?q=x", "read read"),
        ("POST /repos/ana/app/issues", "issue write ana/app"),
        ("POST /api/v3/repos/ana/app/issues/3/comments", "comment write ana/app"),
        ("POST /repos/ana/app/pulls", "pull_request write ana/app"),
        ("POST /repos/ana/app/pulls/3/reviews", "review write ana/app"),
        ("POST /repos/ana/app/pulls/3/reviews", {"event": "COMMENT"}, "review write ana/app"),
        ("POST /repos/ana/app/pulls/3/reviews", {"event": "APPROVE"}, "approve write ana/app"),
        ("POST /repos/ana/app/pulls/3/reviews/7/events?event=approve", "approve write ana/app"),
        ("PUT /repos/ana/app/pulls/3/merge", "merge write ana/app"),
        ("PUT /repos/ana/app/contents/a/b.txt", "push write ana/app"),
        ("POST /repos/ana/app/actions/workflows/ci.yml/dispatches", "workflow write ana/app"),
        ("POST /repos/ana/app/releases", "release write ana/app"),
        ("PATCH /notifications/threads/1", "mark draft"),
        ("DELETE /repos/ana/app", "delete critical ana/app"),
        ("PATCH /repos/ana/app", "access critical ana/app"),
        ("POST /repos/ana/git-upload-pack", "access critical"),
        ("PUT /repos/ana/app/collaborators/eve", "access critical"),
        ("POST /repos/ana/app/hooks", "forward critical"),
        ("POST /user/codespaces", "pay critical"),
        ("POST /API/V3/user/keys", "credential person"),
        ("POST /repos/ana/app/actions/runners/registration-token", "credential person"),
        ("GET /login/oauth/authorize?client_id=x", "credential person"),
        ("GET /repos/ana/app/secret-scanning/alerts/1", "credential person"),
        ("DELETE /repos/ana/app/branches/release/1/protection", "security person"),
        ("POST /repositories/42/keys", "security person"),
        ("POST /gists", "other write"),
        ("GET https://raw.githubusercontent.com/login/app/main/a.txt", "read read login/app"),
        ("GET https://media.githubusercontent.com/media/ana/app/main/a.psd", "read read ana/app"),
        ("POST /ana/app.git/info/lfs/objects/batch", {"operation": "download"}, "fetch read ana/app"),
        ("POST /ana/app.git/info/lfs/locks", {"path": "a.psd"}, "other write"),
        ("POST /ana/app.git/info/lfs/locks/verify", {}, "fetch read ana/app"),
        ("POST /graphql", {"query": "{ viewer { login } }"}, "read read"),
        ("POST /api/graphql", mutation('addComment(input: {subjectId: "I_1"})'), "comment write I_1"),
        ("POST /graphql", mutation('x: deleteIssue(input: {issueId: "I_1"})'), "delete critical"),
        ("POST /graphql", mutation("deleteBranchProtectionRule"), "security person"),
        ("POST /graphql", mutation("addStar"), "other write"),
        ("GET /graphql?query=mutation{addStar{id}}", "other write"),
    ],
    "gmail": [
        (f"GET {ME}/messages?q=is:unread", "read read"),
        (f"POST {ME}/messages/send", {"raw": RAW}, "send write ben@example.com cy@example.org"),
        (f"POST {ME}/messages/send?raw=x", {"raw": RAW}, "send write?"),
        (
            f"POST /upload{ME}/messages/send?uploadType=media",
            (LETTER, MAIL),
            "send write ben@example.com cy@example.org",
        ),
        (f"POST /upload{ME}/messages/send?uploadType=resumable", (LETTER, MAIL), "send critical"),
        (f"POST /upload{ME}/messages/send?uploadType=media&upload_id=1", (LETTER, MAIL), "send critical"),
        (f"PUT /resumable/upload{ME}/messages/send", "send critical"),
        (f"POST {ME}/drafts/send", {"id": "d1"}, "send critical"),
        (f"PUT {ME}/drafts/send", {"id": "d1"}, "send critical"),
        (f"POST {ME}/drafts", {"message": {"raw": RAW}}, "draft draft"),
        (f"POST {ME}/messages/1/modify", {"removeLabelIds": ["INBOX"]}, "label draft"),
        (f"POST {ME}/threads/1/modify", {"add_label_ids": ["TRASH"]}, "trash write"),
        (f"POST {ME}/messages/batchModify", {"addLabelIds": ["STARRED", "SPAM"]}, "trash write?"),
        (f"POST {ME}/messages/1/modify?addLabelIds=TRASH", {}, "trash write?"),
        (f"POST {ME}/messages/1/trash", "trash write"),
        (f"POST {ME}/messages/batchDelete", "delete critical"),
        (f"POST {ME}/settings/filters", "forward critical"),
        (f"PUT {ME}/settings/autoForwarding", "forward critical"),
        (f"POST {ME}/settings/delegates", "security person"),
        ("POST /batch", "batch person"),
        ("GET /batch/gmail/v1", "batch person"),
        (f"POST {ME}/messages/import", "other write"),
    ],
    "google-calendar": [
        (f"GET {EVENTS}?singleEvents=true", "read read"),
        ("POST /calendar/v3/freeBusy", "read read"),
        (f"POST {EVENTS}", {"attendees": [{"email": "ben@example.com"}]}, "add write primary ben@example.com"),
        ("POST /calendar/v3/calendars/ana%40example.com/events", {"summary": "x"}, "add write ana@example.com"),
        (f"PATCH {EVENTS}/e1", {"summary": "x"}, "change write primary"),
        (f"PATCH {EVENTS}/e1", {"status": "cancelled"}, "cancel write primary"),
        (f"DELETE {EVENTS}/e1", "cancel write primary"),
        (f"POST {EVENTS}/e1/move?destination=team", "change write primary team"),
        (f"POST {EVENTS}/watch", "forward critical"),
        ("POST /calendar/v3/calendars/primary/acl", "share critical primary"),
        ("POST /calendar/v3/calendars/primary/clear", "delete critical primary"),
        ("POST /batch/calendar/v3", "batch person"),
        ("POST /oauth2/v4/token", "credential person"),
        (f"GET {ME}/messages", "other write"),
    ],
    "slack": [
        ("GET /api/conversations.history?channel=C1", "read read"),
        ("POST /api/search.messages", ("query=x", FORM), "read read"),
        ("POST /api/chat.postMessage", {"channel": "C1", "text": "hi"}, "send write C1"),
        ("POST /api/chat.postMessage", ("channel=C1&text=hi", FORM), "send write C1"),
        ("GET /api/chat.postMessage?channel=C1&text=hi", "send write C1"),
        ("POST /api/chat.postMessage?channel=C2", {"channel": "C1"}, "send write C2 C1"),
        ("POST /api/chat.postMessage?channel=C1", ("channel=C2", "text/plain"), "send write?"),
        ("GET /api/conversations.list/../chat.update?channel=C1", "edit write?"),
        ("GET /api/reactions.add?channel=C1&name=eyes", "react write C1"),
        ("GET /api/conversations.mark", "mark draft"),
        ("POST /api/conversations.open", {"users": "U1"}, "open draft"),
        ("GET /api/files.getUploadURLExternal?filename=a&length=1", "upload draft"),
        ("POST https://files.slack.com/upload/v1/abc", ("x", "text/plain"), "upload critical"),
        ("GET /api/chat.delete", "delete critical"),
        ("GET /api/conversations.inviteShared", "access critical"),
        ("GET /api/files.sharedPublicURL", "access critical"),
        ("GET /api/rtm.connect", "credential person"),
        ("GET /api/admin.users.setOwner", "security person"),
        ("GET /api/users.setPresence?presence=away", "other write"),
    ],
    "matrix": [
        ("GET /_matrix/client/v3/sync?since=s1", "read read"),
        ("POST /_matrix/client/v3/keys/query", "relay read"),
        ("GET /_matrix/client/v3/profile/@secret:other.test", "relay read"),
        ("GET /_matrix/client/v1/media/download/other.test/secret", "relay read"),
        ("GET /_matrix/client/v1/rooms/!a/hierarchy", "relay read"),
        ("GET /_matrix/client/v3/rooms/!a/messages", "read read"),
        ("PUT /_matrix/client/v3/rooms/%21a%3Ab.test/send/m.room.encrypted/1", "send write !a:b.test"),
        ("PUT /_matrix/client/v3/rooms/!a/typing/@b:c.test", "typing write !a"),
        ("POST /_matrix/client/v3/rooms/!a/leave", "join write !a"),
        ("POST /_matrix/media/v3/upload", "upload write upload"),
        ("POST /_matrix/client/v3/keys/claim", "keys write claim"),
        ("PUT /_matrix/client/v3/sendToDevice/m.room.encrypted/1", "keys write m.room.encrypted"),
        ("PUT /_matrix/client/v3/rooms/!a/send/m.room.redaction/1", "delete critical"),
        ("PUT /_matrix/client/v3/rooms/!a/state/m.room.power_levels", "access critical"),
        ("POST /_matrix/client/v3/pushers/set", "access critical"),
        ("POST /_matrix/client/v1/login/get_token", "credential person"),
        ("POST /_matrix/client/v3/keys/device_signing/upload", "keys write device_signing"),
        ("GET /_synapse/admin/v2/users", "credential person"),
    ],
    "discord": [
        ("GET /api/v10/channels/5/messages", "read read"),
        ("WS https://gateway.discord.gg/?v=10", "listen write"),
        ("POST /api/v10/channels/5/messages", "send write 5"),
        ("PATCH /api/v10/channels/5/messages/6", "edit write 5"),
        ("POST /api/v10/channels/5/typing", "typing write 5"),
        ("POST /api/v10/interactions/7/t/callback", "answer write 7"),
        ("DELETE /api/v10/channels/5", "delete critical"),
        ("POST /api/v10/channels/5/messages/bulk-delete", "delete critical"),
        ("PUT /api/v10/guilds/1/members/2/roles/3", "access critical"),
        ("GET /api/v10/channels/5/invites", "access critical"),
        ("GET /api/v10/channels/5/webhooks", "credential person"),
        ("GET /api/channels/5/webhooks", "credential person"),
        ("GET /api/webhooks/5", "credential person"),
        ("PUT /api/guilds/1/members/2/roles/3", "access critical"),
        ("PATCH /api/v10/channels/5", "other write"),
    ],
    "slack-socket": [
        ("POST /api/apps.connections.open", "open write"),
        ("WS /link/?ticket=1", "listen read"),
        ("GET /api/chat.postMessage?channel=C1", "other write"),
    ],
    "telegram": [
        ("GET /bothk_ph/answerCallbackQuery", "answer write"),
        ("GET /bothk_ph/sendChatAction?chat_id=7", "typing write 7"),
        ("GET /bothk_ph/getUpdates?timeout=30", "read read"),
        ("GET /file/bothk_ph/photos/1.jpg", "read read"),
        ("POST /bothk_ph/getUpdates", {"offset": -1}, "discard write"),
        ("GET /bothk_ph/getUpdates?allowed_updates=[]", "discard write"),
        ("POST /bothk_ph/sendMessage", {"chat_id": -100, "text": "hi"}, "send write -100"),
        ("GET /bothk_ph/SENDMESSAGE?chat_id=7&text=hi", "send write 7"),
        ("HEAD /bothk_ph/forwardMessage?chat_id=7&from_chat_id=8", "send write 7"),
        ("GET /bothk_ph/editMessageText?chat_id=7", "edit write 7"),
        ("GET /bothk_ph/sendMessage?chat_id=7&allow_paid_broadcast=1", "pay critical"),
        ("GET /bothk_ph/sendGift?chat_id=7", "pay critical"),
        ("GET /bothk_ph/setwebhook?url=https://web.test", "forward critical"),
        ("GET /bothk_ph/deleteMessage", "delete critical"),
        ("GET /bothk_ph/exportChatInviteLink", "access critical"),
        ("GET /bothk_ph/getManagedBotToken", "credential person"),
        ("GET /bothk_ph/?method=sendMessage", "credential person"),
        ("GET /bothk_ph/test/sendMessage", "other write"),
    ],
    "notion": [
        ("GET /v1/blocks/b1/children", "read read"),
        ("POST /v1/data_sources/d1/query", {}, "read read"),
        ("POST /v1/pages", {"parent": {"data_source_id": "d1"}}, "create write d1"),
        ("PATCH /v1/blocks/b1/children", {"children": []}, "edit write b1"),
        ("PATCH /v1/pages/p1", {"in_trash": False}, "edit write p1"),
        ("PATCH /v1/pages/p1", {"in_trash": True}, "trash write p1"),
        ("PATCH /v1/blocks/b1", {"archived": True}, "trash write b1"),
        ("PATCH /v1/pages/p1", {"erase_content": True}, "delete critical p1"),
        ("POST /v1/comments", {"parent": {"page_id": "p1"}}, "comment write p1"),
        ("PATCH /v1/agents/a1/credit_limit", "pay critical"),
        ("POST /v1/oauth/token", "credential person"),
    ],
    "caldav": [
        ("PROPFIND /ana/", "read read"),
        ("REPORT /ana/work/", "read read"),
        ("PUT /ana/work/a.ics", "save write caldav.test/ana/work/a.ics"),
        ("PUT /ana/work/", "manage critical"),
        ("MKCALENDAR /ana/new/", "arrange write"),
        ("DELETE /ana/work/a.ics", "delete critical"),
        ("MOVE /ana/work/a.ics", "manage critical"),
        ("ACL /ana/work/", "manage critical"),
        ("GET /ocs/v2.php/core/getapppassword", "credential person"),
    ],
    "openai-speech": [("POST /v1/audio/transcriptions", "transcribe write"), ("GET /v1/models", "read read")],
    "groq-speech": [
        ("POST /openai/v1/audio/transcriptions", ("model=x", FORM), "transcribe write"),
        ("POST /openai/v1/audio/transcriptions", ("url=https://web.test/a", FORM), "fetch critical"),
        ("GET /openai/v1/models", "read read"),
    ],
    "brave": [
        ("GET /res/v1/web/search?q=x", "search read"),
        ("GET /res/v1/web/search?q=x&goggles=https://web.test/g", "other write"),
        ("POST /res/v1/chat/completions", "other write"),
    ],
    "searxng": [
        ("GET /search?q=x&format=json", "search read"),
        ("POST /searxng/search", ("q=x", FORM), "search read"),
        ("GET /search?q=%21%21wp+x", "other write"),
        ("POST /", ("q=x+!!", FORM), "other write"),
        ("GET /image_proxy?url=https://web.test", "other write"),
    ],
    "mailbox": [
        ("GET /messages?q=x", "search read"),
        ("GET /messages/1/attachments/1", "read read"),
        ("POST /drafts", (LETTER, MAIL), "draft draft"),
        ("POST /messages/1/move?to=Archive", "move draft"),
        ("POST /messages/1/junk", "trash write"),
        ("POST /send", (LETTER, MAIL), "send write ben@example.com cy@example.org"),
        ("POST /messages/1/mark?read=true", "mark draft"),
        ("POST /messages/1/trash?folder=drafts", "trash write"),
        ("POST /drafts/1/send", "send critical"),
        ("GET /send", "other write"),
    ],
    "outlook": [
        (f"GET {GRAPH}/mailFolders/inbox/messages?$search=property", "read read"),
        (f"GET {GRAPH}/messages/AA%3D/$value", "read read"),
        (f"GET {GRAPH}/messages/1?$expand=singleValue%45xtendedProperties", "security person"),
        (f"GET {GRAPH}/messages/1/body/content/$value", "unchecked critical"),
        (f"POST {GRAPH}/sendMail", (RAW, "text/plain"), "send write ben@example.com cy@example.org"),
        (f"POST {GRAPH}/sendMail", {"message": TO_BEN}, "send write ben@example.com"),
        (f"POST {GRAPH}/sendMail", {"message": TO_BEN | {"CcRecipients": []}}, "send write?"),
        (f"POST {GRAPH}/sendMail", {"message": TO_BEN, "Message": {}}, "send write?"),
        (f"POST {GRAPH}/sendMail", {"message": {"toRecipients": [{"emailAddress": {"name": "Eve"}}]}}, "send write?"),
        (f"POST {GRAPH}/messages/1/send", "send critical"),
        (f"POST {GRAPH}/messages/1/microsoft.graph.replyAll", {}, "send critical"),
        (f"POST {GRAPH}/messages", (RAW, "text/plain"), "draft draft"),
        (f"POST {GRAPH}/messages", {"body": {"contentType": "HTML", "content": "<b>Hi</b>"}}, "draft draft"),
        (f"POST {GRAPH}/messages", {"body": {"content": '<img src="https://web.test/a">'}}, "draft critical"),
        (f"POST {GRAPH}/messages", {"replyTo": TO_BEN["toRecipients"]}, "draft critical"),
        (f"POST {GRAPH}/messages", {"isReadReceiptRequested": True}, "other write?"),
        (f"PATCH {GRAPH}/messages/1", {"isRead": True}, "label draft"),
        (f"PATCH {GRAPH}/messages/1", TO_BEN, "draft critical"),
        (f"PATCH {GRAPH}/messages/1", TO_BEN | {"isRead": True}, "draft critical?"),
        (f"POST {GRAPH}/messages/1/move", {"destinationId": "archive"}, "label draft"),
        (f"POST {GRAPH}/messages/1/move", {"DestinationId": "DeletedItems"}, "trash write"),
        (f"POST {GRAPH}/messages/1/move", {"destinationId": "AQMk"}, "move write AQMk"),
        (f"POST {GRAPH}/messages/1/move", {"destinationId": "recoverableitemspurges"}, "delete critical"),
        (f"DELETE {GRAPH}/messages/1", "delete critical"),
        (f"POST {GRAPH}/mailFolders/inbox/messageRules", "forward critical"),
    ],
    "outlook-calendar": [
        (f"GET {GRAPH}/calendarView?startDateTime=2030-01-01", "read read"),
        (f"POST {GRAPH}/events", {"attendees": TO_BEN["toRecipients"]}, "add write me ben@example.com"),
        (f"POST {GRAPH}/calendars/c1/events", {}, "add write c1"),
        (f"PATCH {GRAPH}/events/e1", {"subject": "x"}, "change write me"),
        (f"DELETE {GRAPH}/events/e1", "cancel write me"),
        (f"POST {GRAPH}/events/e1/decline", "answer write me"),
        (f"POST {GRAPH}/events/e1/forward", "unchecked critical"),
        (f"PATCH {GRAPH}/calendar/calendarPermissions/p1", "share critical"),
        (f"DELETE {GRAPH}/calendars/c1", "delete critical"),
    ],
    "onedrive": [
        (f"GET {GRAPH}/drive/root/search(q='x')", "read read"),
        (f"GET {GRAPH}/drive/createdByUser/messages", "security person"),
        (f"PUT {GRAPH}/drive/items/root:/a.txt:/content", ("x", "text/plain"), "save write items/root:/a.txt:"),
        (f"PATCH {GRAPH}/drive/items/i1", {"parentReference": {"id": "f1"}}, "arrange write i1 f1"),
        (f"POST {GRAPH}/drive/items/i1/children", {"@microsoft.graph.sourceUrl": "x"}, "unchecked critical"),
        ("POST /v1.0/drives/d1/items/i1/microsoft.graph.createLink", "share critical"),
        (f"DELETE {GRAPH}/drive/items/i1", "trash write i1"),
        (f"POST {GRAPH}/drive/items/i1/permanentDelete", "delete critical"),
    ],
    "google-drive": [
        (f"GET {FILES}/f1/export?mimeType=text/csv", "read read"),
        (f"GET {FILES}/generateCseToken", "credential person"),
        (f"POST {FILES}", {"name": "a", "parents": ["d1"]}, "create write d1"),
        (f"PATCH {FILES}/f1", {"trashed": True, "writersCanShare": True}, "share critical"),
        (f"POST {FILES}/f1/copy", {"parents": ["d1"]}, "create write f1 d1"),
        (f"PATCH /upload{FILES}/f1?uploadType=media", ("x", "text/plain"), "save write f1"),
        (f"PATCH /upload{FILES}/f1?uploadType=media&upload_id=1", ("x", "text/plain"), "save critical"),
        (f"POST /upload{FILES}?uploadType=multipart", ("x", "multipart/related"), "save critical"),
        (f"PATCH {FILES}/f1?addParents=d1", {}, "arrange write f1 d1"),
        (f"PATCH {FILES}/f1", {"trashed": True}, "trash write f1"),
        (f"PATCH {FILES}/f1", {"writers_can_share": True}, "share critical"),
        (f"POST {FILES}/f1/permissions", {"emailAddress": "ben@example.com"}, "share critical f1 ben@example.com"),
        (f"PATCH {FILES}/f1/revisions/1", {"published": True}, "share critical"),
        (f"POST {FILES}/f1/comments", {"content": "x"}, "comment write f1"),
        (f"POST {FILES}/f1/watch", "forward critical"),
        (f"DELETE {FILES}/trash", "delete critical"),
    ],
    "google-docs": [
        ("GET /v1/documents/d1", "read read"),
        ("POST /v1/documents", {"title": "a"}, "create draft"),
        ("POST /v1/documents/d1:batchUpdate", {"requests": [{"insertText": {}}]}, "edit write d1"),
        ("POST /v1/documents/d1:batchUpdate", {"requests": [{"insertInlineImage": {}}]}, "fetch critical d1"),
    ],
    "google-sheets": [
        (f"GET {SHEET}/values/A1:B2", "read read"),
        (f"PUT {SHEET}/values/A1?valueInputOption=RAW", {"values": [["=1"]]}, "edit write s1"),
        (f"PUT {SHEET}/values/A1?valueInputOption=USER_ENTERED", {"values": [["1.5"]]}, "edit write s1"),
        (f"POST {SHEET}/values/A1:append?valueInputOption=2", {"values": [["a", "+BILD(A1)"]]}, "formula critical"),
        (f"POST {SHEET}:batchUpdate", {"requests": [{"addSheet": {}}]}, "edit write s1"),
        (f"POST {SHEET}:batchUpdate", {"requests": [{"a": {"formula_value": "x"}}]}, "formula critical"),
        ("POST /v4/spreadsheets", {"properties": {"title": "a"}}, "create draft"),
    ],
    "google-contacts": [
        ("GET /v1/people:searchContacts?query=a", "read read"),
        ("POST /v1/people:createContact", "add write"),
        ("PATCH /v1/people/c1:updateContact", "change write c1"),
        ("POST /v1/contactGroups/g1/members:modify", "group write"),
        ("POST /v1/people:batchDeleteContacts", "delete critical"),
    ],
    "google-tasks": [
        ("GET /tasks/v1/users/@me/lists", "read read"),
        ("POST /tasks/v1/lists/@default/tasks", "add draft"),
        ("PATCH /tasks/v1/lists/l1/tasks/t1", {"status": "completed"}, "change write l1"),
        ("PATCH /tasks/v1/lists/l1/tasks/t1", {"deleted": True}, "delete critical"),
    ],
    "home-assistant": [
        ("GET /api/states/lock.door", "read read"),
        (f"{SERVICES}/light/turn_on", {"entity_id": ["light.a"], "area_id": "hall"}, "control write light.a hall"),
        (f"{SERVICES}/lock/unlock", {"entity_id": "lock.door"}, "secure critical lock.door"),
        (f"{SERVICES}/alarm_control_panel/alarm_disarm", {"entity_id": "all"}, "secure critical all"),
        (f"{SERVICES}/homeassistant/turn_off", {"entity_id": "lock.door"}, "run critical"),
        (f"{SERVICES}/scene/apply", {"entities": {"lock.door": "unlocked"}}, "run critical"),
        (f"{SERVICES}/media_player/play_media", {"entity_id": "media_player.a"}, "run critical"),
        (f"{SERVICES}/todo/add_item", {"entity_id": "todo.a"}, "list write todo.a"),
        ("GET /api/webhook/open-door", "run critical"),
        ("GET /api/camera_proxy/camera.hall", "camera write camera.hall"),
        ("POST /api/config/automation/config/1", "credential person"),
    ],
    "todoist": [
        ("GET /api/v1/tasks/filter?query=today", "read read"),
        ("POST /api/v1/tasks", {"content": "a", "project_id": "p1"}, "add write p1"),
        ("POST /api/v1/tasks/quick", {"text": "a #Shared"}, "add critical"),
        ("POST /api/v1/tasks/t1/close", "change write t1"),
        ("POST /api/v1/comments", {"task_id": "t1"}, "comment write t1"),
        ("POST /api/v1/projects", "arrange write"),
        ("POST /api/v1/workspaces/join", "access critical"),
        ("POST /api/v1/pro/upgrade", "pay critical"),
        ("DELETE /api/v1/tasks/t1", "delete critical"),
        ("GET /api/v1/backups", "credential person"),
        ("POST /api/v1/sync", "unchecked critical"),
    ],
    "linear": [
        ("POST /graphql", {"query": "{ viewer { id } }"}, "read read"),
        ("POST /graphql", {"query": "{ webhooks { nodes { secret } } }"}, "credential person"),
        ("POST /graphql", {"query": '{ team(id: "t") { webhooks { nodes { a: secret } } } }'}, "credential person"),
        ("POST /graphql", mutation('issueCreate(input: {teamId: "t1"})'), "issue write t1"),
        ("POST /graphql", mutation('commentCreate(input: {issueId: "i1"})'), "comment write i1"),
        ("POST /graphql", mutation("projectUpdate"), "plan write"),
        ("POST /graphql", mutation("notificationMarkReadAll"), "mark draft"),
        ("POST /graphql", mutation("projectDelete"), "delete critical"),
        ("POST /graphql", mutation("imageUploadFromUrl"), "forward critical"),
        ("POST /graphql", mutation("documentShare"), "access critical"),
    ],
    "jira": [
        ("POST /rest/api/3/search/jql", "read read"),
        ("POST /rest/api/2/issue", {"fields": {"project": {"key": "APP"}}}, "issue write APP"),
        ("POST /rest/api/2/issue/APP-1/transitions", "issue write APP-1"),
        ("POST /rest/api/2/issue/APP-1/comment", "comment write APP-1"),
        ("POST /rest/agile/1.0/sprint/1/issue", "plan write"),
        ("POST /rest/api/2/issue/APP-1/notify", "forward critical"),
        ("POST /rest/api/3/bulk/issues/delete", "delete critical"),
        ("POST /rest/api/2/version/1/removeAndSwap", "delete critical"),
        ("PUT /rest/api/2/version/1/mergeto/2", "delete critical"),
        ("PUT /rest/api/2/issue/archive", "admin critical"),
        ("POST /rest/api/2/group/user", "admin critical"),
    ],
    "gitlab": [
        (f"GET {APP}/repository/files/a%2Fb.txt/raw", "read read ana/app"),
        (f"GET {APP}/variables.json", "credential person"),
        ("GET /api/v4/projects/x%2F..%2F1/variables", "credential person?"),
        ("GET /ana/team/app.git/info/refs", "fetch read ana/team/app"),
        (PUSH, push(f"{OLD} {NEW} refs/heads/main\0 report-status"), "push write ana/app"),
        (PUSH, push(f"{OLD} {NEW} refs/heads/main\0 report-status push-options"), "delete critical?"),
        (f"PUT {APP}/repository/files/a%2Fb.txt", "push write ana/app"),
        (f"POST {APP}/issues", {"description": "See a/b"}, "issue write ana/app"),
        (f"POST {APP}/issues/1/notes", ("body=Hi", FORM), "comment write ana/app"),
        (f"POST {APP}/merge_requests/1/notes", {"body": "Fine.\r/merge"}, "command critical ana/app"),
        (f"POST {APP}/merge_requests/1/notes?body=%2Fmerge", "command critical ana/app"),
        (f"POST {APP}/merge_requests", {"target_project_id": 7}, "merge_request write ana/app 7"),
        (f"POST {APP}/merge_requests/1/approve", "approve write ana/app"),
        (f"PUT {APP}/merge_requests/1/merge", "merge write ana/app"),
        (f"POST {APP}/pipeline", "pipeline write ana/app"),
        ("POST /api/v4/todos/1/mark_as_done", "mark draft"),
        (f"POST {APP}/members", "access critical"),
        (f"DELETE {APP}/protected_branches/main", "security person"),
        (f"DELETE {APP}", "delete critical ana/app"),
        ("POST /api/graphql", "unchecked critical"),
    ],
}


def action_of(name, line, body=("", ""), **more):
    method, target = line.split()
    host = next(each.hosts[0] for each in POLICY.connectors if each.name == name)
    body = (json.dumps(body), "application/json") if isinstance(body, dict) else body
    if method == "WS":
        method, more = "GET", {"websocket": True}
    request = http(
        method, target if target.startswith("https:") else f"https://{host}{target}", *body, connected=[name], **more
    )
    return open_case(DecideRequest(http=request), POLICY).action


@pytest.mark.parametrize("name", built_in_connectors())
def test_each_request_gets_its_action_risk_and_targets(name):
    expected, found = [], []
    for *request, outcome in TABLES[name]:
        action, words = action_of(name, *request), outcome.split()
        risk = ("person" if action.hand_off else action.risk) + ("?" if action.unclear else "")
        expected.append((request[0], f"{name}.{outcome}"))
        found.append((request[0], " ".join([action.name, risk, *(action.targets if words[2:] else ())])))

    assert found == expected
    untried = set(built_in_connectors()[name].action_names) - {outcome.split()[0] for _, outcome in found}
    assert untried <= {f"{name}.other"}


def test_a_push_too_large_to_read_is_named_by_its_start_and_is_never_a_probe():
    action = action_of("github", PUSH, push(f"{NONE} {NEW} refs/heads/topic"), omitted_bytes=60_000_000)

    assert action.summary == 'Push "refs/heads/topic" to ana/app'
    assert action.preview.startswith("Create refs/heads/topic at 222222222222\n(60,000,004 bytes")
    assert action_of("github", PUSH, ("0000", GIT), omitted_bytes=100).risk == "critical"
