"""A sentence-embedding model in ONNX: where its files come from, and how a text becomes a vector."""

import json
import re
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from housekey.common.errors import StateError
from housekey.common.settings import DEFAULT_EMBEDDING_MODEL
from housekey.formats.language.words import STOP_WORDS

type Vector = NDArray[np.float32]

_DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_TOKENIZER = "tokenizer.json"
# In order of preference: the quantised one is a quarter of the size, and quicker.
_GRAPHS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_MAX_TOKENS = 256
_MAX_CHARACTERS = 4000
_WORDS_IN_A_KNOWN_SCRIPT = 1000
_FILLERS = STOP_WORDS - {"no", "not"}
_PUNCTUATION = re.compile(r"[\s!-/:-@\[-`{-~‘’“”–—…]+")


def find_graph(folder: Path) -> Path | None:
    """None unless the folder holds a whole model."""
    graphs = (folder / name for name in _GRAPHS if (folder / name).is_file())
    return next(graphs, None) if (folder / _TOKENIZER).is_file() else None


def fetch(model: str, folder: Path) -> None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    def download(name: str) -> None:
        revision = _DEFAULT_REVISION if model == DEFAULT_EMBEDDING_MODEL else None
        hf_hub_download(model, name, revision=revision, local_dir=folder, token=False)

    disable_progress_bars()
    download(_TOKENIZER)
    for name in _GRAPHS:
        try:
            return download(name)
        except RemoteEntryNotFoundError:
            continue
    raise StateError("it has no ONNX file")


def _script(word: str) -> str:
    letter = next((character for character in word if character.isalpha()), "a")
    return "LATIN" if letter.isascii() else unicodedata.name(letter, "").partition(" ")[0]


def _known_scripts(tokenizer: Path) -> set[str] | None:
    """An English model sees all Hindi as much the same, so it must not be asked about it. None means any script."""
    model = json.loads(tokenizer.read_bytes())["model"]
    if "merges" in model:  # its entries may be bytes, which say nothing of scripts
        return None
    counts = Counter(_script(entry if isinstance(entry, str) else entry[0]) for entry in model["vocab"])
    return {script for script, count in counts.items() if count >= _WORDS_IN_A_KNOWN_SCRIPT}


class Encoder:
    def __init__(self, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        if (graph := find_graph(folder)) is None:
            raise StateError(f"{folder} does not hold {_TOKENIZER} and one of {', '.join(_GRAPHS)}")
        tokenizer = Tokenizer.from_file(folder / _TOKENIZER)
        tokenizer.padding, tokenizer.truncation = None, Truncation(_MAX_TOKENS)
        self._tokenizer, self._scripts = tokenizer.compile(), _known_scripts(folder / _TOKENIZER)
        options = onnxruntime.SessionOptions()
        # One thread a text, with several texts at once, is quicker than several threads on one.
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self.encode_query("It works.")

    def encode_record(self, text: str) -> Vector | None:
        """Without its filler words a record takes half as long, and is found about as well."""
        pieces = _PUNCTUATION.split(text[:_MAX_CHARACTERS])
        return self.encode_query(" ".join(piece for piece in pieces if piece.lower() not in _FILLERS))

    def encode_query(self, text: str) -> Vector | None:
        """A unit vector, or None if the model can read nothing in the text."""
        known = [word for word in text.split() if self._scripts is None or _script(word) in self._scripts]
        if not any(character.isalpha() for word in known for character in word):
            return None
        # Never in a batch: a quantised model's answer would depend on the other texts in it.
        ids = np.array([self._tokenizer.encode(" ".join(known)).ids], dtype=np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: given[name] for name in self._inputs})[0][0]
        vector = output.mean(axis=0) if output.ndim == 2 else output
        return np.asarray(vector / np.linalg.norm(vector), dtype=np.float32)
