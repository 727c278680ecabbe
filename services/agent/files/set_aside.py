"""Encrypts the files that a restore set aside while they were plain. These are system queries."""

import logging
from contextlib import closing
from pathlib import Path

from housekey.agent.files.contents import FOLDER
from housekey.agent.files.places import Places, plain_content
from housekey.agent.tables import files
from housekey.common.database.encryption import SET_ASIDE
from housekey.common.database.engine import Database
from housekey.common.database.migrations import migrate
from housekey.common.database.sqlite_files import Keys
from housekey.common.errors import StateError
from housekey.common.home import Home
from housekey.common.settings import Files

log = logging.getLogger(__name__)


def encrypt_set_aside_files(home: Home, keys: Keys) -> None:
    for state in filter(_plain_names, home.path.glob(f"{SET_ASIDE}-*/state")):
        try:
            if (state / "agent.db").exists():
                with closing(Database("agent", state, keys=keys)) as database:
                    _encrypt(state, database)
        except Exception as error:  # a restore often sets aside what is damaged, which must not stop the service
            log.warning("%s cannot be used (%s)", state, error if isinstance(error, StateError) else type(error))
        if _plain_names(state):
            log.warning("%s holds files that cannot be encrypted; delete it, or move it out of the home.", state)


def _plain_names(state: Path) -> set[str]:
    return {file.name for file in state.glob(f"{FOLDER}/*") if not file.suffix}


def _encrypt(state: Path, database: Database) -> None:
    migrate(database)
    places, names = Places(state, database, Files()), _plain_names(state)
    with database.engine.connect() as connection:
        for file in [each for each in connection.execute(files.select().filter_by(place="folder")) if each.id in names]:
            if file.state != "kept" or file.plain != "only" or places.copy(file, places["folder"]):
                connection.execute(files.update().filter_by(id=file.id).values(plain="copy"))
                connection.commit()
                places["folder"].remove(plain_content(file))
