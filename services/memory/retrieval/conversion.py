"""Makes an ONNX file of a BERT model's published weights, with one byte for each: a quarter of the size, and quicker.

It runs as a program, `python -m ... SOURCE TARGET`, so that the memory which it needs is given back.
The graph takes one text at a time, and so needs no mask.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

_RUNTIME = "com.microsoft"
_RUNTIME_OPERATORS = {"DynamicQuantizeMatMul", "Gelu", "MultiHeadAttention"}
# Not 127: a processor without VNNI adds pairs of products in 16 bits, which would overflow.
_LARGEST_FACTOR = 63


def _in_bytes(rows: NDArray[Any], largest: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Each row, and the factor that restores it."""
    scales = (np.maximum(rows.max(axis=1), -rows.min(axis=1)).astype(np.float32) / largest).clip(min=1e-12)
    # Row by row, since a copy of a large vocabulary's table would take hundreds of megabytes.
    return np.array([np.rint(row / scale).astype(np.int8) for row, scale in zip(rows, scales, strict=True)]), scales


class _Bert:
    def __init__(self, source: Path) -> None:
        self._config = json.loads((source / "config.json").read_bytes())
        kind = [self._config.get(name) for name in ("model_type", "hidden_act")]
        if kind != ["bert", "gelu"] or self._config.get("position_embedding_type", "absolute") != "absolute":
            sys.exit("it has no ONNX file, and is no plain BERT model")
        weights = load_file(source / "model.safetensors")
        self._weights = {name.removeprefix("bert."): values for name, values in weights.items()}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def model(self) -> onnx.ModelProto:
        """A classifier gives one score. Any other model gives a vector for each token."""
        is_classifier, layers = "classifier.weight" in self._weights, self._config["num_hidden_layers"]
        states = self._embeddings()
        for number in range(layers):
            # A classifier reads the first token only, which spares most of its last layer.
            asking = self._first(states) if is_classifier and number == layers - 1 else states
            states = self._layer(f"encoder.layer.{number}", asking, states)
        if is_classifier:
            states = self._dense("classifier", self._node("Tanh", self._dense("pooler.dense", states)))
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"])
            for name in ("input_ids", "token_type_ids")
        ]
        output = helper.make_tensor_value_info(states, TensorProto.FLOAT, None)
        graph = helper.make_graph(self._nodes, "bert", inputs, [output], self._constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)]
        return helper.make_model(graph, opset_imports=versions, ir_version=8)

    def _embeddings(self) -> str:
        table, scales = _in_bytes(self._weights.pop("embeddings.word_embeddings.weight"), 127)
        found = self._node("Cast", self._node("Gather", self._constant(table), "input_ids"), to=TensorProto.FLOAT)
        words = self._node("Mul", found, self._node("Gather", self._constant(scales[:, None]), "input_ids"))
        types = self._node("Gather", self._weight("embeddings.token_type_embeddings.weight"), "token_type_ids")
        start, count = self._constant(np.array([0])), self._node("Shape", "input_ids", start=1)
        places = self._node("Slice", self._weight("embeddings.position_embeddings.weight"), start, count)
        return self._normalised_sum("embeddings", self._node("Add", words, types), places)

    def _layer(self, name: str, asking: str, states: str) -> str:
        parts = {"query": asking, "key": states, "value": states}
        projected = [self._dense(f"{name}.attention.self.{part}", given) for part, given in parts.items()]
        attended = self._node("MultiHeadAttention", *projected, num_heads=self._config["num_attention_heads"])
        attended = self._dense(f"{name}.attention.output.dense", attended)
        states = self._normalised_sum(f"{name}.attention.output", attended, asking)
        wide = self._node("Gelu", self._dense(f"{name}.intermediate.dense", states))
        return self._normalised_sum(f"{name}.output", self._dense(f"{name}.output.dense", wide), states)

    def _first(self, states: str) -> str:
        return self._node("Gather", states, self._constant(np.array([0])), axis=1)

    def _dense(self, name: str, given: str) -> str:
        factors, scales = _in_bytes(self._weights[f"{name}.weight"], _LARGEST_FACTOR)
        constants = self._constant(factors.T), self._constant(scales), "", self._weight(f"{name}.bias")
        return self._node("DynamicQuantizeMatMul", given, *constants)

    def _normalised_sum(self, name: str, first: str, second: str) -> str:
        weights = (self._weight(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        total = self._node("Add", first, second)
        return self._node("LayerNormalization", total, *weights, epsilon=self._config["layer_norm_eps"])

    def _weight(self, name: str) -> str:
        return self._constant(self._weights[name].astype(np.float32))

    def _constant(self, values: NDArray[Any]) -> str:
        self._constants.append(numpy_helper.from_array(values, name := f"constant{len(self._constants)}"))
        return name

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name, domain = f"value{len(self._nodes)}", _RUNTIME if operator in _RUNTIME_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, inputs, [name], domain=domain, **attributes))
        return name


if __name__ == "__main__":
    onnx.save_model(_Bert(Path(sys.argv[1])).model(), sys.argv[2])
