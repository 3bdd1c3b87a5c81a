"""Records what transformers gives for tiny models in answers.json: `cd tests; python -m pretrained.record_answers`."""

import json
import tempfile
from pathlib import Path

import torch
import transformers
from helpers import read_safetensors
from torch.nn import functional as F

from pretrained.tiny_folders import (
    ANSWERS,
    NEW_TOKENS,
    RATE,
    STEPS,
    VOCABULARY,
    rows_for,
    seeded_weights,
    summary,
    write_folder,
)

LLAMA = {"hidden_size": 16, "intermediate_size": 20, "num_attention_heads": 4, "num_key_value_heads": 2}
LLAMA |= {"num_hidden_layers": 2, "max_position_embeddings": 32, "classifier_dropout": 0.0}
BERT = {"hidden_size": 16, "intermediate_size": 20, "num_attention_heads": 2, "num_hidden_layers": 2}
BERT |= {"max_position_embeddings": 16, "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
GPT2 = {"n_embd": 16, "n_head": 2, "n_layer": 2, "n_positions": 16, "bos_token_id": 1, "eos_token_id": 2}
GPT2 |= dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop", "classifier_dropout"], 0.0)
DISTILBERT = {"dim": 16, "hidden_dim": 20, "n_heads": 2, "n_layers": 2, "max_position_embeddings": 16}
DISTILBERT |= dict.fromkeys(["dropout", "attention_dropout", "seq_classif_dropout"], 0.0)
T5 = {"d_model": 16, "d_kv": 4, "d_ff": 20, "num_heads": 3, "num_layers": 1, "num_decoder_layers": 2}
T5 |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 8}
T5 |= {"dropout_rate": 0.0, "decoder_start_token_id": 0}
LLAMA3_ROPE = {"rope_type": "llama3", "rope_theta": 50.0, "factor": 4.0, "original_max_position_embeddings": 16}
LLAMA3_ROPE |= {"low_freq_factor": 0.5, "high_freq_factor": 2.0}
LINEAR_ROPE = {"rope_type": "linear", "rope_theta": 100.0, "factor": 2.0}

# Each has its model_type and its settings.
MODELS = {
    "llama": ("llama", LLAMA | {"tie_word_embeddings": True, "head_dim": 8, "rope_parameters": LLAMA3_ROPE}),
    "biased-llama": ("llama", LLAMA | {"attention_bias": True, "mlp_bias": True, "rope_parameters": LINEAR_ROPE}),
    "mistral": ("mistral", LLAMA | {"sliding_window": 3}),
    "qwen2": ("qwen2", LLAMA | {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1}),
    "gpt2": ("gpt2", GPT2 | {"scale_attn_by_inverse_layer_idx": True}),
    "bert": ("bert", BERT),
    "roberta": ("roberta", BERT | {"type_vocab_size": 1}),
    "xlm-roberta": ("xlm-roberta", BERT | {"type_vocab_size": 1, "hidden_act": "relu"}),
    "distilbert": ("distilbert", DISTILBERT),
    "t5": ("t5", T5),
    "flan-t5": ("t5", T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
}
RECORDED = [(name, "language-model") for name in ("llama", "mistral", "qwen2", "gpt2", "bert", "t5", "flan-t5")]
RECORDED += [("roberta", "classification"), ("distilbert", "tagging"), ("bert", "embedding")]


def auto_class(config, task):
    if task == "embedding":
        return transformers.AutoModelForTextEncoding if config.is_encoder_decoder else transformers.AutoModel
    if task != "language-model":
        return getattr(transformers, f"AutoModelFor{'Token' if task == 'tagging' else 'Sequence'}Classification")
    kind = "Seq2SeqLM" if config.model_type == "t5" else "MaskedLM" if "bert" in config.model_type else "CausalLM"
    return getattr(transformers, f"AutoModelFor{kind}")


def load(folder, task):
    """The model, and what transformers would warn of."""
    config = transformers.AutoConfig.from_pretrained(folder)
    auto = transformers.T5EncoderModel if (config.model_type, task) == ("t5", "embedding") else auto_class(config, task)
    model, problems = auto.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    return model.eval(), {kind: names for kind, names in problems.items() if names}


def padded(rows, value=0):
    return torch.tensor([row + [value] * (max(map(len, rows)) - len(row)) for row in rows])


def as_inputs(model, rows):
    return {"input_ids": padded(rows, model.config.pad_token_id or 0), "attention_mask": padded(rows, -1) >= 0}


def embed(model, rows):
    inputs = as_inputs(model, rows)
    visible = inputs["attention_mask"][..., None]
    return (model(**inputs).last_hidden_state * visible).sum(1) / visible.sum(1)


def forward(model, task, columns):
    """The outputs, and the loss."""
    ids = columns["ids"]
    if task == "embedding":
        first, second = embed(model, ids), embed(model, columns["positive_ids"])
        return first, F.cross_entropy(20 * F.normalize(first) @ F.normalize(second).T, torch.arange(len(ids)))
    if "source" in columns:
        labels = padded([[*row[1:], -100] for row in ids], -100)
        result = model(**as_inputs(model, columns["source"]), decoder_input_ids=padded(ids), labels=labels)
    else:
        labels = torch.tensor(columns["label"]) if "label" in columns else padded(columns.get("labels", ids), -100)
        result = model(**as_inputs(model, ids), labels=labels)
    rows = result.logits if task == "classification" else [row[: len(n)] for row, n in zip(result.logits, ids)]
    return rows, result.loss


def greedy(model, columns, row):
    prompt = torch.tensor([columns["ids"][row][:2]])
    given = {"input_ids": prompt}
    if "source" in columns:
        given = {"input_ids": torch.tensor([columns["source"][row]]), "decoder_input_ids": prompt}
    given["attention_mask"] = torch.ones_like(given["input_ids"])
    return model.generate(**given, do_sample=False, max_new_tokens=NEW_TOKENS, use_cache=False)[0, 2:].tolist()


def answers_of(model, task, columns):
    """It trains the model, as an imported program's `train` block does."""
    outputs, loss = forward(model, task, columns)
    answers = {"summary": summary([row.detach().numpy() for row in outputs]).round(6).tolist(), "loss": loss.item()}
    if task == "language-model" and "bert" not in model.config.model_type:
        answers["greedy"] = [greedy(model, columns, row) for row in range(len(outputs))]
    optimizer = torch.optim.Adam(model.parameters(), RATE)
    for _ in range(STEPS):
        optimizer.zero_grad()
        forward(model, task, columns)[1].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    return answers | {"trained_loss": forward(model, task, columns)[1].item()}


def make_case(name, task, folder):
    """Writes the folder as transformers saves it, but with seeded weights."""
    model_type, settings = MODELS[name]
    if task in ("classification", "tagging"):
        settings = {"pad_token_id": 1, "id2label": dict(enumerate(["low", "mid", "high"]))} | settings
    config = transformers.AutoConfig.for_model(model_type, vocab_size=VOCABULARY, **settings)
    auto_class(config, task).from_config(config).save_pretrained(folder)
    shapes = {key: list(value.shape) for key, value in read_safetensors(folder / "model.safetensors").items()}
    if name == "flan-t5" and task == "language-model":  # as published; transformers 5 unties it on loading
        shapes["lm_head.weight"] = shapes["shared.weight"]
    saved = json.loads((folder / "config.json").read_text())
    (folder / "generation_config.json").unlink(missing_ok=True)
    write_folder(folder, saved, seeded_weights(shapes))
    answers = answers_of(load(folder, task)[0], task, rows_for(task, model_type == "t5"))
    return {"task": task, "config": saved, "shapes": shapes} | answers


def main():
    with tempfile.TemporaryDirectory() as work:
        cases = {f"{name}-{task}": make_case(name, task, Path(work) / name / task) for name, task in RECORDED}
    lines = [f"{json.dumps(name)}:{json.dumps(case, separators=(',', ':'))}" for name, case in cases.items()]
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
