import inspect

import pytest

from housekey.chat_apps.interface import App
from housekey.chat_apps.kinds import KINDS, app_of
from housekey.common.errors import HousekeyError
from housekey.sentinel.policy.built_ins import built_in_connectors


@pytest.mark.parametrize("kind", KINDS)
def test_an_app_has_every_member_and_uses_only_its_own_connectors_actions(kind):
    app, members = app_of(kind), [*inspect.get_annotations(App), *(name for name in vars(App) if name[0] != "_")]
    assert [name for name in members if not hasattr(app, name)] == ([] if app.TYPING_SECONDS else ["show_typing"])

    actions = {each.connector: built_in_connectors()[each.connector].action_names for each in app.SETUP.credentials}
    for access in (app.SENDING, app.READING):
        assert set(access.actions) <= set(actions[access.connector])


def test_only_a_file_of_the_folder_is_a_kind():
    with pytest.raises(HousekeyError, match="there are: telegram, slack, matrix, email, discord"):
        app_of("__init__")
