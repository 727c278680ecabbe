"""Writes an original Whisper model in CTranslate2's format, without torch. It runs on the speech libraries."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
from ctranslate2.specs import WhisperSpec

source, target = map(Path, sys.argv[1:])
config, generation, tokenizer = (
    json.loads((source / f"{name}.json").read_bytes()) for name in ("config", "generation_config", "tokenizer")
)
stored = (source / "model.safetensors").read_bytes()
start = 8 + int.from_bytes(stored[:8], "little")
index = json.loads(stored[8:start])


def tensor(name):
    first, last = index[f"model.{name}"]["data_offsets"]
    return np.frombuffer(stored[start + first : start + last], np.float32).reshape(index[f"model.{name}"]["shape"])


def fill(layer, *names):
    """Several are stacked. That of the keys has no bias."""
    layer.weight = np.concatenate(weights := [tensor(f"{name}.weight") for name in names])
    no_bias = np.zeros(len(weights[0]), np.float32)
    layer.bias = np.concatenate([no_bias if name.endswith("k_proj") else tensor(f"{name}.bias") for name in names])


def fill_norm(layer, name):
    layer.gamma, layer.beta = tensor(f"{name}.weight"), tensor(f"{name}.bias")


def fill_attention(attention, name, *groups):
    fill_norm(attention.layer_norm, f"{name}_layer_norm")
    for layer, group in zip(attention.linear, (*groups, ["out"]), strict=True):
        fill(layer, *(f"{name}.{each}_proj" for each in group))


sides = ("encoder", "decoder")
spec = WhisperSpec(*(config[f"{side}_{what}"] for side in sides for what in ("layers", "attention_heads")))
for side in sides:
    stack = getattr(spec, side)
    stack.position_encodings.encodings = tensor(f"{side}.embed_positions.weight")
    fill_norm(stack.layer_norm, f"{side}.layer_norm")
    for number, layer in enumerate(stack.layer):
        name = f"{side}.layers.{number}"
        fill_attention(layer.self_attention, f"{name}.self_attn", "qkv")
        if side == "decoder":
            fill_attention(layer.attention, f"{name}.encoder_attn", "q", "kv")
        fill_norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
        fill(layer.ffn.linear_0, f"{name}.fc1")
        fill(layer.ffn.linear_1, f"{name}.fc2")
fill(spec.encoder.conv1, "encoder.conv1")
fill(spec.encoder.conv2, "encoder.conv2")
spec.decoder.embeddings.weight = spec.decoder.projection.weight = tensor("decoder.embed_tokens.weight")

ids = tokenizer["model"]["vocab"] | {each["content"]: each["id"] for each in tokenizer["added_tokens"]}
spec.register_vocabulary(sorted(ids, key=ids.get))
spec.config.suppress_ids = generation["suppress_tokens"]
spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
spec.config.lang_ids = sorted(generation["lang_to_id"].values())
spec.config.alignment_heads = generation["alignment_heads"]
spec.validate()
spec.optimize(quantization="float16")
target.mkdir()
spec.save(str(target))
shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")
