"""The agent service's part in a backup and a restore. These are system queries."""

import os
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from housekey.agent import tables
from housekey.agent.conversations.removal import begin_deletion, erase_rows, is_deleted
from housekey.agent.files.copying import back_up_files, carry_removed_files, restore_files
from housekey.agent.runs.journal import ENDED, move
from housekey.agent.runs.resuming import interrupt
from housekey.agent.sandboxes.folders import UNPRIVILEGED_ID
from housekey.agent.sandboxes.workspace_copies import copy_workspaces
from housekey.agent.spaces.catalog import carry_removed_spaces
from housekey.agent.tables import run_events, runs
from housekey.common.database.engine import insert_row
from housekey.user_data.restores import Restoring, carry_erased_texts, gone, same_row, stream_rows, without_position

__all__ = ["RESTORING", "back_up_files", "copy_workspaces", "own_workspaces", "restore_files"]


def _carry_removals(present: Connection, copy: Connection) -> None:
    skills = tables.skills
    is_live = skills.c.state.in_(("in-use", "proposed"))
    live_names = set(present.execute(sa.select(skills.c.owner, skills.c.name).where(is_live)).tuples())
    states = dict(present.execute(sa.select(skills.c.id, skills.c.state)).tuples().all())
    for skill in copy.execute(skills.select().where(is_live)).all():
        state = states.get(skill.id, "removed")
        # One that a later revision replaced stays, since the backup lacks that revision.
        if state not in ("in-use", "proposed", "replaced") or (skill.owner, skill.name) not in live_names:
            ended = "removed" if state == "replaced" else state
            copy.execute(skills.update().where(skills.c.id == skill.id).values(state=ended))
    carry_removed_files(present, copy)
    carry_removed_spaces(present, copy)
    # Shared folders lie outside the home, so what has been written there since is there still.
    for mark in gone(copy, present, tables.folder_marks, "owner", "path", "run_id"):
        insert_row(copy, tables.folder_marks, **without_position(mark))


def _carry_deletions(present: Connection, copy: Connection) -> None:
    """The service finishes each as it starts, which reaches the workspace and memory."""
    restored = set(copy.execute(sa.select(*tables.conversations.c["owner", "id"])).tuples())
    deleted = present.execute(sa.select(*tables.deletions.c["owner", "conversation_id"])).tuples().all()
    for owner, conversation_id in deleted:
        if (owner, conversation_id) in restored:
            begin_deletion(copy, owner, conversation_id)
        elif not is_deleted(copy, owner, conversation_id):  # a later backup may hold it
            insert_row(copy, tables.deletions, owner=owner, conversation_id=conversation_id, is_finished=True)
    for owner, conversation_id in restored.intersection(deleted):
        erase_rows(copy, owner, conversation_id)


def _carry_forgotten(present: Connection, copy: Connection) -> None:
    _carry_deletions(present, copy)
    erased = carry_erased_texts(tables.metadata, present, copy)
    # Of a reply that streamed, the first piece now holds the whole, and the others are empty.
    for run_id in {row.run_id for table, row in erased if table is run_events}:
        for row in stream_rows(present, run_events.select().filter_by(run_id=run_id)):
            copy.execute(run_events.update().where(same_row(run_events, row)).values(payload=row.payload))


def _pause_all(connection: Connection) -> int:
    unfinished = connection.execute(runs.select().where(runs.c.state.not_in(ENDED))).all()
    for run in unfinished:
        if run.kind == "exec":
            interrupt(connection, run, "Housekey was restored from a backup")
        else:
            move(connection, run, "paused")
    connection.execute(runs.update().where(runs.c.worker != "").values(worker="", shared_folder=""))
    return sum(run.kind != "exec" for run in unfinished)


def own_workspaces(folder: Path) -> None:
    """Under root, sandboxes run as another user."""
    for path in folder.rglob("*") if os.getuid() == 0 else ():
        os.chown(path, UNPRIVILEGED_ID, UNPRIVILEGED_ID)


RESTORING = Restoring(tables.metadata, _carry_removals, _carry_forgotten, _pause_all, untouched=(tables.file_parts,))
