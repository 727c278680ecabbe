import asyncio

import pytest

from housekey.agent.speech.fetching import prepare_whisper
from housekey.common.errors import StateError


def test_a_folder_without_a_converted_model_is_refused_before_anything_is_fetched(tmp_path):
    (tmp_path / "mine").mkdir()
    for name in ("config.json", "tokenizer.json", "vocabulary.txt", "model.safetensors"):
        (tmp_path / "mine" / name).touch()

    with pytest.raises(StateError, match=r"mine has no model\.bin"):
        asyncio.run(prepare_whisper("mine", tmp_path, pytest.fail))
