"""An account's folders, and putting messages into them."""

import re
from dataclasses import dataclass

from imapclient import IMAPClient

from housekey.authd.mailbox.problems import MailboxError

# RFC 6154's roles, each with the names that it has on servers that do not mark it.
_ROLES = {
    "inbox": ("inbox",),
    "drafts": ("drafts", "draft", "entwürfe", "brouillons", "borradores"),
    "sent": ("sent", "sent items", "sent messages", "sent mail", "gesendet", "envoyés", "enviados"),
    "archive": ("archive", "archives", "archiv"),
    "trash": ("trash", "deleted items", "deleted messages", "bin", "papierkorb", "corbeille", "papelera"),
    "junk": ("junk", "spam", "junk e-mail", "bulk mail", "bulk"),
    "all": (),
}


@dataclass(frozen=True)
class Folder:
    name: str
    role: str


def list_folders(client: IMAPClient) -> list[Folder]:
    folders = []
    for flags, delimiter, name in client.list_folders():
        marks = {flag.decode().lower().lstrip("\\") for flag in flags}
        if not marks & {"noselect", "nonexistent"}:
            short = name.lower().removeprefix(f"inbox{delimiter.decode()}") if delimiter else name.lower()
            marked = [role for role in _ROLES if role in marks]
            named = [role for role, names in _ROLES.items() if short in names]
            folders.append((not marked, Folder(name, [*marked, *named, ""][0])))
    # A folder that the server marks comes before one that only has the name.
    return [folder for _, folder in sorted(folders, key=lambda each: (each[0], each[1].name))]


def find_folder(client: IMAPClient, wanted: str) -> Folder:
    """By its name or its role. Only names that the server listed ever reach a command."""
    folders = list_folders(client)
    found = [each for each in folders if each.name == wanted]
    found += [each for each in folders if each.role and each.role == wanted.lower()]
    # Gmail archives by moving to All Mail.
    found += [each for each in folders if (each.role, wanted.lower()) == ("all", "archive")]
    if not found:
        raise MailboxError(404, f"There is no folder {wanted[:100]!r}; GET /folders lists them.")
    return found[0]


def require_message(client: IMAPClient, folder: Folder, uid: int) -> int:
    """Returns its size. The folder must be selected."""
    if not (found := client.fetch([uid], ["RFC822.SIZE"])):
        raise MailboxError(404, f"There is no message {uid} in {folder.name}; an id holds only within its folder.")
    return int(found[uid][b"RFC822.SIZE"])


def move(client: IMAPClient, source: Folder, uid: int, destination: Folder) -> None:
    client.select_folder(source.name)
    require_message(client, source, uid)
    if client.has_capability("MOVE"):
        client.move([uid], destination.name)
    elif client.has_capability("UIDPLUS"):
        client.copy([uid], destination.name)
        erase(client, uid)
    else:
        # A plain EXPUNGE would also erase whatever else the owner has marked as deleted.
        raise MailboxError(501, "This server has neither MOVE nor UIDPLUS, so a message cannot be moved safely.")


def erase(client: IMAPClient, uid: int) -> None:
    """From the selected folder. Without UIDPLUS it is only marked as deleted, which hides it."""
    client.delete_messages([uid])
    if client.has_capability("UIDPLUS"):
        client.uid_expunge([uid])


def set_flags(client: IMAPClient, folder: Folder, uid: int, flags: dict[bytes, bool]) -> None:
    client.select_folder(folder.name)
    require_message(client, folder, uid)
    for flag, is_set in flags.items():
        (client.add_flags if is_set else client.remove_flags)([uid], [flag])


def save_draft(client: IMAPClient, message: bytes) -> tuple[Folder, int | None]:
    """Returns where it went, and its id if the server tells."""
    if not any(folder.role == "drafts" for folder in list_folders(client)):
        client.create_folder("Drafts")
    folder = find_folder(client, "drafts")
    told = re.search(rb"\[APPENDUID \d+ (\d+)\]", client.append(folder.name, message, [rb"\Draft", rb"\Seen"]))
    return folder, int(told[1]) if told else None
