"""A model in ONNX, and how a text becomes a vector with it."""

import json
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from housekey.common.database.engine import Row
from housekey.common.errors import StateError
from housekey.formats.language.words import STOP_WORDS

if TYPE_CHECKING:
    from tokenizers import Encoding

type Vector = NDArray[np.float32]

TOKENIZER = "tokenizer.json"
# In order of preference: the quantised one is a quarter of the size, and quicker.
GRAPHS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_MAX_TOKENS = 256
_MAX_CHARACTERS = 4000
_WORDS_IN_A_KNOWN_SCRIPT = 1000
# A tokenizer cuts a word of a language that it knows into longer pieces than this.
_LETTERS_IN_A_PIECE_OF_NOISE, _MIN_PIECES_OF_NOISE = 2, 3
_FILLERS = STOP_WORDS - {"no", "not"}
_PUNCTUATION = re.compile(r"[\s!-/:-@\[-`{-~‘’“”–—…]+")


def find_graph(folder: Path) -> Path | None:
    """None unless the folder holds a whole model."""
    graphs = (folder / name for name in GRAPHS if (folder / name).is_file())
    return next(graphs, None) if (folder / TOKENIZER).is_file() else None


def speaker_of(row: Row) -> str:
    """The speakers of Housekey's own chats are roles, not names."""
    return "" if row.origin == "conversation" else str(row.speaker)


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


class Network:
    def __init__(self, folder: Path, max_tokens: int) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        if (graph := find_graph(folder)) is None:
            raise StateError(f"{folder} does not hold {TOKENIZER} and one of {', '.join(GRAPHS)}")
        tokenizer = Tokenizer.from_file(folder / TOKENIZER)
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_tokens)
        self.tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        # One thread a text, with several texts at once, is quicker than several threads on one.
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]

    def run(self, tokens: "Encoding") -> Vector:
        # Never in a batch: a quantised model's answer would depend on the other texts in it.
        given = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        return np.asarray(
            self._session.run(None, {name: np.array([given[name]], np.int64) for name in self._inputs})[0][0]
        )


class Encoder:
    def __init__(self, folder: Path) -> None:
        self._network = Network(folder, _MAX_TOKENS)
        self._scripts = _known_scripts(folder / TOKENIZER)
        self.encode_query("It works.")

    def _pieces(self, word: str) -> int:
        return len(self._network.tokenizer.encode(word, add_special_tokens=False))

    def is_word(self, word: str) -> bool:
        """So common that the model knows it whole."""
        return self._pieces(word) == 1

    def is_noise(self, word: str) -> bool:
        """Such as "qwzxv". A model gives it a vector all the same, which lies near any short text."""
        least = max(len(word) / _LETTERS_IN_A_PIECE_OF_NOISE, _MIN_PIECES_OF_NOISE)
        return _script(word) in ("LATIN", "CYRILLIC") and self._pieces(word) >= least

    def encode_record(self, text: str) -> Vector | None:
        """Without its filler words a record takes half as long, and is found about as well."""
        pieces = _PUNCTUATION.split(text[:_MAX_CHARACTERS])
        return self.encode_query(" ".join(piece for piece in pieces if piece.lower() not in _FILLERS))

    def encode_query(self, text: str) -> Vector | None:
        """A unit vector, or None if the model can read nothing in the text."""
        known = [word for word in text.split() if self._scripts is None or _script(word) in self._scripts]
        if not any(character.isalpha() for word in known for character in word):
            return None
        output = self._network.run(self._network.tokenizer.encode(" ".join(known)))
        vector = output.mean(axis=0) if output.ndim == 2 else output
        return np.asarray(vector / np.linalg.norm(vector), dtype=np.float32)
