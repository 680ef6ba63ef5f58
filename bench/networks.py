"""The networks of suite.py, at sizes that two cores train in a fraction of a second a step."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor, nn
from torchvision import models

CLASSES = 10  # that labels use; the networks score more
VOCABULARY = 2048

Sample = tuple[dict[str, Tensor], Tensor]


class Network(NamedTuple):
    module: Callable[[], nn.Module]
    sample: Callable[[int], Sample]  # the inputs and the labels of so many rows
    microbatch: int
    microbatches: int = 8

    @property
    def batch(self) -> int:
        return self.microbatch * self.microbatches


def reals(*shape: int, label: tuple[int, ...] = ()) -> Callable[[int], Sample]:
    return lambda rows: ({"x": torch.randn(rows, *shape)}, torch.randint(CLASSES, (rows, *label)))


def tokens(length: int, *more: str, vocabulary: int = VOCABULARY) -> Callable[[int], Sample]:
    def sample(rows: int) -> Sample:
        inputs = {name: torch.randint(vocabulary, (rows, length)) for name in ("input_ids", *more)}
        if "attention_mask" in inputs:
            lengths = torch.randint(length // 2, length + 1, (rows, 1))
            inputs["attention_mask"] = (torch.arange(length) < lengths).long()
        return inputs, torch.randint(vocabulary, (rows, length))

    return sample


class Logits(nn.Module):
    """Gives a transformer plain arguments and a plain result."""

    def __init__(self, model: nn.Module, *more: str) -> None:
        super().__init__()
        self.model, self.names = model, ("input_ids", *more)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(**dict(zip(self.names, inputs))).logits


def gpt2(
    width: int = 256, layers: int = 4, heads: int = 4, vocabulary: int = VOCABULARY, drop: float = 0
) -> nn.Module:
    rates: dict[str, Any] = dict.fromkeys(("attn_pdrop", "resid_pdrop", "embd_pdrop"), drop)
    config = transformers.GPT2Config(
        vocab_size=vocabulary, n_embd=width, n_layer=layers, n_head=heads, use_cache=False, **rates
    )
    return Logits(transformers.GPT2LMHeadModel(config))


def bert() -> nn.Module:
    config = transformers.BertConfig(
        vocab_size=VOCABULARY,
        hidden_size=384,
        intermediate_size=1536,
        num_hidden_layers=4,
        num_attention_heads=12,
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
    )
    return Logits(transformers.BertForMaskedLM(config), "attention_mask")


def llama() -> nn.Module:
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=256,
        intermediate_size=688,
        num_hidden_layers=6,
        num_attention_heads=8,
        num_key_value_heads=2,
        use_cache=False,
    )
    return Logits(transformers.LlamaForCausalLM(config))


def t5() -> nn.Module:
    config = transformers.T5Config(
        vocab_size=VOCABULARY,
        d_model=256,
        d_ff=1024,
        num_layers=3,
        num_heads=4,
        dropout_rate=0,
        use_cache=False,
    )
    return Logits(transformers.T5ForConditionalGeneration(config), "decoder_input_ids")


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.head = nn.Embedding(VOCABULARY, 256), nn.Linear(512, VOCABULARY)
        self.lstm = nn.LSTM(256, 512, 2, batch_first=True)

    def forward(self, input_ids: Tensor) -> Tensor:
        return self.head(self.lstm(self.embedding(input_ids))[0])


def convolutions(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels, filters in zip(widths, widths[1:]):
        layers += [nn.Conv2d(channels, filters, 3, padding=1), nn.BatchNorm2d(filters), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256)) -> None:
        super().__init__()
        self.down = nn.ModuleList(convolutions(a, b, b) for a, b in zip((3, *widths), widths))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in widths[-2::-1])
        self.up = nn.ModuleList(convolutions(2 * w, w, w) for w in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], CLASSES, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.down[0](x)]
        for layer in self.down[1:]:
            skips.append(layer(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for enlarge, layer in zip(self.enlarge, self.up):
            x = layer(torch.cat([skips.pop(), enlarge(x)], 1))
        return self.head(x)


def mlp(*widths: int) -> nn.Module:
    layers = [(nn.Linear(a, b), nn.ReLU()) for a, b in zip(widths, widths[1:])]
    return nn.Sequential(nn.Flatten(), *[layer for pair in layers for layer in pair][:-1])


def odd_cnn() -> nn.Module:
    return nn.Sequential(
        convolutions(3, 20, 20),
        nn.MaxPool2d(2),
        convolutions(20, 37, 37),
        nn.MaxPool2d(2),
        convolutions(37, 75, 75),
        nn.Conv2d(75, 100, 5, 2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(100, CLASSES),
    )


IMAGES = reals(3, 128, 128)

NETWORKS = {
    "vgg": Network(partial(models.vgg11, dropout=0), reals(3, 224, 224), 2, 4),
    "densenet": Network(models.densenet121, IMAGES, 4, 4),
    "efficientnet": Network(partial(models.efficientnet_b0, stochastic_depth_prob=0), IMAGES, 4),
    "resnext": Network(models.resnext50_32x4d, IMAGES, 2, 4),
    "convnext": Network(partial(models.convnext_tiny, stochastic_depth_prob=0), IMAGES, 2, 4),
    "vit": Network(partial(models.VisionTransformer, 128, 16, 6, 6, 384, 1536), IMAGES, 4),
    "bert": Network(bert, tokens(128, "attention_mask"), 2),
    "llama": Network(llama, tokens(256), 1),
    "t5": Network(t5, tokens(96, "decoder_input_ids"), 2),
    "unet": Network(UNet, reals(3, 96, 96, label=(96, 96)), 2, 4),
    "lstm": Network(Recurrent, tokens(32), 16, 4),
    "odd-mlp": Network(partial(mlp, 301, 777, 333, 1001, 250, CLASSES), reals(301), 50),
    "odd-cnn": Network(odd_cnn, reals(3, 57, 57), 7),
    "odd-gpt": Network(partial(gpt2, 204, heads=6, vocabulary=2051), tokens(77), 3),
    "tiny-mlp": Network(partial(mlp, 20, 32, 32, CLASSES), reals(20), 8, 4),
    "mlp-1": Network(partial(mlp, 784, 1024, 1024, CLASSES), reals(784), 1, 16),
    "resnet-1": Network(models.resnet18, IMAGES, 1),
    "resnet-64": Network(models.resnet18, reals(3, 32, 32), 64, 4),
    "sequence-32": Network(gpt2, tokens(32), 64, 2),
    "sequence-1024": Network(gpt2, tokens(1024), 1, 4),
    "vocabulary": Network(partial(gpt2, vocabulary=50_000), tokens(128, vocabulary=50_000), 2, 4),
    "gpt": Network(gpt2, tokens(96), 2),
    "dropout": Network(partial(gpt2, drop=0.1), tokens(96), 2),
    "resnet": Network(models.resnet18, IMAGES, 4, 4),
    "linear": Network(partial(mlp, 3 * 32 * 32, CLASSES), reals(3, 32, 32), 128, 2),
}
