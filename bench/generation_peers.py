"""The jobs of generation.py that need a peer's packages. Each timing prints its seconds as JSON."""

from __future__ import annotations

import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

FIRST_TOKEN = 1000
THREADS = len(os.sched_getaffinity(0))


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def paired_for_llama_cpp(weight: Any, heads: int) -> Any:
    """It rotates neighbouring elements of a head, where transformers pairs the two halves."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def write_gguf(config: dict[str, Any], tensors: dict[str, Any], kind: str, path: Path) -> None:
    import gguf

    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in tensors.items():
        layer = name.split(".")[-2]
        values = paired_for_llama_cpp(tensor, heads[layer]) if layer in heads else tensor
        stored = gguf.GGMLQuantizationType[kind.upper() if values.ndim == 2 else "F32"]
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(values, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(folder: str, work: str, *kinds: str) -> None:
    """Writes the folder `f32`, and a GGUF file of each kind, unless they are there."""
    from safetensors.numpy import load_file

    wide = Path(work, "f32")
    if not wide.exists():
        import safetensors.torch

        wide.mkdir()
        shutil.copy(Path(folder, "config.json"), wide)
        narrow = safetensors.torch.load_file(Path(folder, "model.safetensors"))
        widened = {name: tensor.float() for name, tensor in narrow.items()}
        safetensors.torch.save_file(widened, wide / "model.safetensors", {"format": "pt"})
    config = json.loads((wide / "config.json").read_text())
    for kind in kinds:
        if not (path := Path(work, f"{kind}.gguf")).exists():
            write_gguf(config, load_file(wide / "model.safetensors"), kind, path)


def time_transformers(folder: str, prompt: str, new: str) -> None:
    """A bare loop over the model and its cache, which is faster than `generate`."""
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

    def go_on(ids: list[int], steps: int) -> None:
        tokens, cache = torch.tensor([ids]), None
        for _ in range(steps):
            step = model(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1)
            tokens, cache = step.logits.argmax(-1), step.past_key_values

    with torch.inference_mode():
        print(json.dumps(measure(go_on, int(prompt), int(new))))


def time_llama(path: str, prompt: str, new: str) -> None:
    """Straight on the C interface, with the better of its two kinds of attention for each timing."""
    import llama_cpp
    import numpy as np

    llama_cpp.llama_backend_init()
    model = llama_cpp.llama_model_load_from_file(path.encode(), llama_cpp.llama_model_default_params())
    vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
    context = None

    def go_on(ids: list[int], steps: int) -> None:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), False)
        for _ in range(steps):
            tokens = (llama_cpp.llama_token * len(ids))(*ids)
            if llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(tokens, len(ids))):
                sys.exit("llama_decode failed")
            ids = [int(np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(context, -1), [vocabulary]).argmax())]

    timings = []
    for attention in (llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED, llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED):
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx, settings.flash_attn_type = int(prompt) + int(new), attention
        settings.n_threads = settings.n_threads_batch = THREADS
        context = llama_cpp.llama_init_from_model(model, settings)
        timings.append(measure(go_on, int(prompt), int(new)))
        llama_cpp.llama_free(context)
    print(json.dumps({name: min(timing[name] for timing in timings) for name in timings[0]}))


def measure(go_on: Callable[[list[int], int], None], prompt: int, new: int) -> dict[str, float]:
    ids = list(range(FIRST_TOKEN, FIRST_TOKEN + prompt))
    go_on(ids[:32], 4)
    return {"prompt": seconds_of(lambda: go_on(ids, 1)), "new": seconds_of(lambda: go_on(ids[:1], new))}


if __name__ == "__main__":
    jobs: dict[str, Callable[..., None]] = {
        "convert": convert,
        "transformers": time_transformers,
        "llama": time_llama,
    }
    jobs[sys.argv[1]](*sys.argv[2:])
