"""Real architectures at tiny sizes with random weights. Each function of ZOO gives a Specimen."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import timm
import torch
import torch.nn.functional as F
import torchvision
import transformers
from torch import Tensor, nn

# Each size differs from the others, so that a graph shows which one it uses.
BATCH, LENGTH, TARGET_LENGTH, WIDTH, HIDDEN, HEADS, WORDS, CLASSES = 3, 7, 5, 32, 48, 4, 97, 10
LAYERS = 2

ROWS = {0: "batch"}
TOKENS = {0: "batch", 1: "length"}
TARGETS = {0: "batch", 1: "target_length"}


@dataclass
class Specimen:
    module: nn.Module
    inputs: dict[str, Tensor]  # by the names of the arguments of `forward`
    dynamic_axes: dict[str, dict[int, str]]


ZOO: dict[str, Callable[[], Specimen]] = {}


def architecture(make: Callable[[], Specimen]) -> Callable[[], Specimen]:
    ZOO[make.__name__] = make
    return make


def ids(length: int) -> Tensor:
    return torch.randint(3, WORDS, (BATCH, length))


def padding_mask() -> Tensor:
    return (torch.arange(LENGTH) < LENGTH - torch.arange(BATCH)[:, None]).long()


def text_model(module: nn.Module) -> Specimen:
    inputs = {"input_ids": ids(LENGTH), "attention_mask": padding_mask()}
    return Specimen(module, inputs, dict.fromkeys(inputs, TOKENS))


def image_model(module: nn.Module, side: int = 64, argument: str = "x") -> Specimen:
    return Specimen(module, {argument: torch.randn(BATCH, 3, side, side)}, {argument: ROWS})


ENCODER: dict[str, Any] = {
    "hidden_size": WIDTH,
    "intermediate_size": HIDDEN,
    "num_attention_heads": HEADS,
    "num_hidden_layers": LAYERS,
}
VOCABULARY: dict[str, Any] = {"vocab_size": WORDS, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


@architecture
def bert() -> Specimen:
    config = transformers.BertConfig(**ENCODER, **VOCABULARY, max_position_embeddings=64)
    return text_model(transformers.BertForSequenceClassification(config))


@architecture
def gpt2() -> Specimen:
    sizes: dict[str, Any] = {"n_embd": WIDTH, "n_head": HEADS, "n_layer": LAYERS, "n_positions": 64}
    return text_model(transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, **VOCABULARY, use_cache=False)))


@architecture
def llama() -> Specimen:
    config = transformers.LlamaConfig(**ENCODER, **VOCABULARY, num_key_value_heads=2, use_cache=False)
    return text_model(transformers.LlamaForCausalLM(config))


@architecture
def t5() -> Specimen:
    sizes: dict[str, Any] = {"d_model": WIDTH, "d_kv": WIDTH // HEADS, "d_ff": HIDDEN, "num_heads": HEADS}
    # With the default attention, the ONNX exporter fails on a view.
    config = transformers.T5Config(
        **sizes, num_layers=1, vocab_size=WORDS, use_cache=False, attn_implementation="eager"
    )
    specimen = text_model(transformers.T5ForConditionalGeneration(config))
    specimen.inputs["decoder_input_ids"], specimen.dynamic_axes["decoder_input_ids"] = ids(TARGET_LENGTH), TARGETS
    return specimen


@architecture
def vit() -> Specimen:
    config = transformers.ViTConfig(**ENCODER, image_size=32, patch_size=8)
    return image_model(transformers.ViTForImageClassification(config), 32, "pixel_values")


@architecture
def wav2vec2() -> Specimen:
    sizes: dict[str, Any] = {"conv_dim": (16, 16), "conv_stride": (5, 2), "conv_kernel": (10, 3)}
    config = transformers.Wav2Vec2Config(
        **ENCODER, **VOCABULARY, **sizes, num_conv_pos_embeddings=8, num_conv_pos_embedding_groups=2
    )
    config.apply_spec_augment, config.layerdrop = False, 0.0  # they branch on random numbers, which no export can
    inputs = {"input_values": torch.randn(BATCH, 400)}
    return Specimen(transformers.Wav2Vec2ForCTC(config), inputs, {"input_values": TOKENS})


@architecture
def resnet() -> Specimen:
    module = timm.models.ResNet(timm.models.resnet.BasicBlock, (1, 1, 1, 1), CLASSES, channels=(8, 16, 24, 32))
    return image_model(module)


@architecture
def mobilenet_v3() -> Specimen:
    family = torchvision.models.mobilenetv3
    blocks = [
        family.InvertedResidualConfig(16, 3, 16, 16, False, "RE", 1, 1, 1.0),
        family.InvertedResidualConfig(16, 5, 48, 24, True, "HS", 2, 1, 1.0),
    ]
    return image_model(family.MobileNetV3(blocks, WIDTH, num_classes=CLASSES))


@architecture
def convnext() -> Specimen:
    sizes: dict[str, Any] = {"depths": (1, 1, 1, 1), "dims": (8, 16, 24, 32)}
    return image_model(timm.models.ConvNeXt(**sizes, num_classes=CLASSES, drop_path_rate=0.1))


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WORDS, WIDTH, padding_idx=0)
        self.lstm = nn.LSTM(WIDTH, HIDDEN, LAYERS, batch_first=True, dropout=0.1, bidirectional=True)
        self.head = nn.Linear(2 * HIDDEN, CLASSES)

    def forward(self, input_ids: Tensor) -> Tensor:
        return self.head(self.lstm(self.embedding(input_ids))[0])


@architecture
def lstm_tagger() -> Specimen:
    return Specimen(Tagger(), {"input_ids": ids(LENGTH)}, {"input_ids": ROWS})  # torch.export fixes an LSTM's length


# ---- More of Transformers ----


@architecture
def distilbert() -> Specimen:
    config = transformers.DistilBertConfig(
        dim=WIDTH, hidden_dim=HIDDEN, n_heads=HEADS, n_layers=LAYERS, max_position_embeddings=64, **VOCABULARY
    )
    return text_model(transformers.DistilBertForQuestionAnswering(config))


@architecture
def roberta() -> Specimen:
    config = transformers.RobertaConfig(**ENCODER, **VOCABULARY, max_position_embeddings=64)
    return text_model(transformers.RobertaModel(config))


@architecture
def albert() -> Specimen:
    config = transformers.AlbertConfig(**ENCODER, **VOCABULARY, embedding_size=16, max_position_embeddings=64)
    return text_model(transformers.AlbertForMaskedLM(config))


@architecture
def deberta() -> Specimen:
    relative: dict[str, Any] = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 8}
    config = transformers.DebertaV2Config(**ENCODER, **VOCABULARY, **relative, max_position_embeddings=64)
    return text_model(transformers.DebertaV2ForTokenClassification(config))


@architecture
def bart() -> Specimen:
    sizes: dict[str, Any] = {"d_model": WIDTH, "max_position_embeddings": 64, "use_cache": False}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 1, f"{side}_attention_heads": HEADS, f"{side}_ffn_dim": HIDDEN}
    return text_model(transformers.BartModel(transformers.BartConfig(**sizes, **VOCABULARY)))


@architecture
def gemma2() -> Specimen:
    config = transformers.Gemma2Config(
        **ENCODER, **VOCABULARY, num_key_value_heads=2, head_dim=8, sliding_window=4, use_cache=False
    )
    return text_model(transformers.Gemma2ForCausalLM(config))


@architecture
def gpt_neox() -> Specimen:
    config = transformers.GPTNeoXConfig(**ENCODER, **VOCABULARY, use_cache=False)
    return text_model(transformers.GPTNeoXForSequenceClassification(config))


@architecture
def clip_text() -> Specimen:
    config = transformers.CLIPTextConfig(**ENCODER, **VOCABULARY, max_position_embeddings=77, projection_dim=16)
    return text_model(transformers.CLIPTextModelWithProjection(config))


@architecture
def segformer() -> Specimen:
    sizes: dict[str, Any] = {"hidden_sizes": [8, 16], "depths": [2, 1], "num_attention_heads": [1, 2]}
    config = transformers.SegformerConfig(
        **sizes, num_encoder_blocks=2, sr_ratios=[4, 2], patch_sizes=[7, 3], strides=[4, 2], decoder_hidden_size=16
    )
    return image_model(transformers.SegformerForSemanticSegmentation(config), 32, "pixel_values")


@architecture
def bloom() -> Specimen:
    config = transformers.BloomConfig(**VOCABULARY, hidden_size=WIDTH, n_layer=LAYERS, n_head=HEADS, use_cache=False)
    return text_model(transformers.BloomForCausalLM(config))


@architecture
def mpnet() -> Specimen:
    return text_model(transformers.MPNetModel(transformers.MPNetConfig(**ENCODER, vocab_size=WORDS)))


@architecture
def modernbert() -> Specimen:
    config = transformers.ModernBertConfig(**ENCODER, **VOCABULARY, cls_token_id=1, sep_token_id=2, local_attention=4)
    return text_model(transformers.ModernBertForSequenceClassification(config))


@architecture
def mixtral() -> Specimen:
    config = transformers.MixtralConfig(
        **ENCODER, **VOCABULARY, num_key_value_heads=2, num_local_experts=3, use_cache=False
    )
    module = transformers.MixtralForCausalLM(config)
    module.set_experts_implementation("batched_mm")
    return text_model(module)


@architecture
def whisper() -> Specimen:
    sizes: dict[str, Any] = {"d_model": WIDTH, "num_mel_bins": 6, "max_source_positions": 10, "use_cache": False}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 1, f"{side}_attention_heads": HEADS, f"{side}_ffn_dim": HIDDEN}
    config = transformers.WhisperConfig(**sizes, **VOCABULARY, decoder_start_token_id=1)
    inputs = {"input_features": torch.randn(BATCH, 6, 20), "decoder_input_ids": ids(TARGET_LENGTH)}
    axes = {"input_features": ROWS, "decoder_input_ids": TARGETS}
    return Specimen(transformers.WhisperForConditionalGeneration(config), inputs, axes)


@architecture
def mobilevit() -> Specimen:
    sizes: dict[str, Any] = {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8] * 7, "num_attention_heads": 2}
    module = transformers.MobileViTForImageClassification(transformers.MobileViTConfig(**sizes, image_size=64))
    return image_model(module, 64, "pixel_values")


# ---- More images ----


@architecture
def nfnet() -> Specimen:
    return image_model(timm.create_model("test_nfnet", num_classes=CLASSES))


@architecture
def resnet_of_any_size() -> Specimen:
    specimen = resnet()
    specimen.dynamic_axes = {"x": {0: "batch", 2: "height", 3: "width"}}
    specimen.inputs = {"x": torch.randn(BATCH, 3, 96, 128)}
    return specimen


@architecture
def eva_of_one_row() -> Specimen:
    sizes: dict[str, Any] = {
        "embed_dim": WIDTH,
        "depth": 2,
        "num_heads": 2,
        "use_rot_pos_emb": True,
        "swiglu_mlp": True,
    }
    module = timm.models.Eva(img_size=32, patch_size=8, num_classes=CLASSES, **sizes)
    return Specimen(module, {"x": torch.randn(1, 3, 32, 32)}, {})


@architecture
def bert_of_one_row() -> Specimen:
    specimen = bert()
    return Specimen(specimen.module, {name: tensor[1:2] for name, tensor in specimen.inputs.items()}, {})


@architecture
def swin_of_one_row() -> Specimen:
    return Specimen(swin().module, {"x": torch.randn(1, 3, 64, 64)}, {})


@architecture
def swin() -> Specimen:
    sizes: dict[str, Any] = {"embed_dim": 8, "depths": (2, 2), "num_heads": (2, 4), "window_size": 4}
    return image_model(timm.models.SwinTransformer(img_size=64, num_classes=CLASSES, **sizes))


@architecture
def torchvision_swin() -> Specimen:
    return image_model(torchvision.models.SwinTransformer([4, 4], 8, [2], [2], [4, 4], num_classes=CLASSES), 32)


@architecture
def efficientnet() -> Specimen:
    return image_model(timm.create_model("test_efficientnet", num_classes=CLASSES, drop_path_rate=0.2))


@architecture
def densenet() -> Specimen:
    return image_model(torchvision.models.DenseNet(4, (3, 2), 8, num_classes=CLASSES), 32)


@architecture
def shufflenet() -> Specimen:
    return image_model(torchvision.models.ShuffleNetV2([2, 2, 2], [8, 16, 24, 32, 40], CLASSES))


@architecture
def timm_vit_of_one_row() -> Specimen:
    sizes: dict[str, Any] = {"embed_dim": WIDTH, "depth": 3, "num_heads": HEADS, "drop_path_rate": 0.1}
    module = timm.models.VisionTransformer(img_size=32, patch_size=8, num_classes=CLASSES, **sizes)
    return Specimen(module, {"x": torch.randn(1, 3, 32, 32)}, {})


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([self.block(3, 8), self.block(8, 16)])
        self.up = nn.ConvTranspose2d(16, 8, 2, 2)
        self.last = nn.Sequential(self.block(16, 8), nn.Dropout2d(0.1), nn.Conv2d(8, 8, 1), nn.PixelShuffle(2))

    @staticmethod
    def block(before: int, after: int) -> nn.Module:
        conv = nn.Conv2d(before, after, 3, padding=1, padding_mode="reflect")
        return nn.Sequential(conv, nn.InstanceNorm2d(after, affine=True), nn.PReLU())

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        fine = self.down[0](image)
        coarse = self.down[1](F.max_pool2d(fine, 2))
        masks = self.last(torch.cat([self.up(coarse), fine], 1))
        return {"masks": masks, "preview": F.interpolate(coarse, scale_factor=2, mode="bilinear")}


@architecture
def unet() -> Specimen:
    return image_model(UNet(), 16, "image")


# ---- Written by hand ----


@architecture
def sequential() -> Specimen:
    module = nn.Sequential(nn.Linear(6, WIDTH), nn.BatchNorm1d(WIDTH), nn.ReLU(), nn.Dropout(), nn.Linear(WIDTH, 2))
    return Specimen(module, {"input": torch.randn(BATCH, 6)}, {})


class Translator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(WORDS, WIDTH)
        self.register_buffer("places", torch.randn(64, WIDTH), persistent=False)
        self.transformer = nn.Transformer(WIDTH, HEADS, LAYERS, 1, HIDDEN, batch_first=True)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        shifted = target.new_zeros(target.shape)
        shifted[:, 1:] = target[:, :-1]
        shifted[:, 0] = 1
        mask = nn.Transformer.generate_square_subsequent_mask(target.shape[1])
        x, y = [self.embedding(ids) + self.places[: ids.shape[1]] for ids in (source, shifted)]
        result: Tensor = self.transformer(x, y, tgt_mask=mask, tgt_is_causal=True, src_key_padding_mask=source == 5)
        return result


@architecture
def translator() -> Specimen:
    inputs = {"source": ids(LENGTH), "target": ids(TARGET_LENGTH)}
    return Specimen(Translator(), inputs, {"source": TOKENS, "target": TARGETS})


@architecture
def translator_of_one_row() -> Specimen:
    return Specimen(Translator(), {"source": ids(LENGTH)[:1], "target": ids(TARGET_LENGTH)[:1]}, {})


class Forecaster(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 8, 3, padding=2, dilation=2))
        self.gru = nn.GRU(8, 12, batch_first=True)
        self.rnn = nn.RNN(12, 6, bidirectional=True)
        self.scales = nn.ParameterList([torch.ones(12), torch.ones(1)])
        self.heads = nn.ModuleDict({"next-day": nn.Linear(12, 2), "mean": nn.Linear(12, 1)})

    def forward(self, series: Tensor) -> tuple[Tensor, Tensor]:
        x, last = self.gru(F.gelu(self.conv(series.transpose(1, 2))).transpose(1, 2))
        x = self.rnn(x.transpose(0, 1))[0].max(0).values
        with torch.no_grad():
            spread = x.std(-1, keepdim=True)
        return self.heads["next-day"](x / spread * self.scales[0]), self.heads["mean"](last[0]) * self.scales[1]


@architecture
def forecaster() -> Specimen:
    return Specimen(Forecaster(), {"series": torch.randn(BATCH, LENGTH, 4)}, {"series": ROWS})
