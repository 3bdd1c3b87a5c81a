#!/usr/bin/env python3
"""Writes stand-ins for the files that docs/guides/pretrained.md needs, to try its commands in seconds.

SmolLM2-135M-Instruct/ is a tiny Llama with random weights and a token for each byte, and chats.jsonl is made up.
"""

import argparse
import json
import random
import struct
from pathlib import Path

SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
WORDS, WIDTH, INNER = len(SPECIAL) + 256, 32, 64
TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
CAPITALS = {"Peru": "Lima", "Kenya": "Nairobi", "Norway": "Oslo", "Nepal": "Kathmandu", "Cuba": "Havana"}


def weight_shapes() -> dict[str, list[int]]:
    block = {f"self_attn.{name}_proj": [WIDTH, WIDTH] for name in "qkvo"}
    block |= {"mlp.gate_proj": [INNER, WIDTH], "mlp.up_proj": [INNER, WIDTH], "mlp.down_proj": [WIDTH, INNER]}
    block |= {"input_layernorm": [WIDTH], "post_attention_layernorm": [WIDTH]}
    layers = {"embed_tokens": [WORDS, WIDTH], "norm": [WIDTH]} | {f"layers.0.{name}": block[name] for name in block}
    return {f"model.{name}.weight": shape for name, shape in layers.items()}


def weights_file(rng: random.Random) -> bytes:
    header, data = {}, b""
    for name, shape in weight_shapes().items():
        values = [rng.gauss(0, 0.2) for _ in range(shape[0] * shape[1])] if len(shape) > 1 else [1.0] * shape[0]
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + 4 * len(values)]}
        data += struct.pack(f"<{len(values)}f", *values)
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def tokenizer() -> dict[str, object]:
    """Byte-level BPE spells a printable byte as itself, and the other 68 as the characters from 256 on."""
    characters = [chr(code) for code in [*range(33, 127), *range(161, 173), *range(174, 256 + 68)]]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    return {
        "added_tokens": [{"id": number, "content": token} | flags for number, token in enumerate(SPECIAL)],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": {token: n for n, token in enumerate(SPECIAL + characters)}, "merges": []},
    }


def write_model(folder: Path) -> None:
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "tie_word_embeddings": True}
    config |= {"vocab_size": WORDS, "hidden_size": WIDTH, "intermediate_size": INNER, "num_hidden_layers": 1}
    config |= {"num_attention_heads": 2, "max_position_embeddings": 128, "eos_token_id": 2}
    settings = {"chat_template": TEMPLATE, "eos_token": SPECIAL[2], "pad_token": SPECIAL[2]}
    folder.mkdir(parents=True)
    (folder / "model.safetensors").write_bytes(weights_file(random.Random(0)))
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer()))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def write_chats(path: Path) -> None:
    with path.open("x") as file:
        for country, city in CAPITALS.items():
            question = {"role": "user", "content": f"What is the capital of {country}?"}
            print(json.dumps({"messages": [question, {"role": "assistant", "content": f"It is {city}."}]}), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to make the two, which must not exist yet")
    folder = parser.parse_args().folder
    try:
        write_model(folder / "SmolLM2-135M-Instruct")
        write_chats(folder / "chats.jsonl")
    except OSError as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
