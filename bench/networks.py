"""The PyTorch networks that torchvision lacks, and random weights that behave like trained ones."""

import math

import torch
from torch import Tensor, nn

VOCABULARY = 30522


def images(count: int, size: int) -> Tensor:
    """Blotches under noise: unlike noise alone, they give deep layers something that varies."""
    blotches = nn.functional.interpolate(torch.randn(count, 3, 6, 6), size=size, mode="bilinear")
    return blotches + 0.3 * torch.randn(count, 3, size, size)


def randomise(network: nn.Module) -> nn.Module:
    """Leaves no bias at 0 and no scale at 1, so that dropping one changes the result."""
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight)
        elif isinstance(module, nn.Linear):
            nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
        elif isinstance(module, nn.BatchNorm2d | nn.LayerNorm):
            nn.init.uniform_(module.weight, 0.5, 1.2)
        for name, parameter in module.named_parameters(recurse=False):
            if name.endswith("bias") or name == "class_token":
                # A deep random network amplifies rounding errors unless most units are active.
                mean = 0.5 if isinstance(module, nn.BatchNorm2d) else 0.0
                nn.init.normal_(parameter, mean, 0.2)
    return network.eval()


def measure_statistics(network: nn.Module, batch: Tensor) -> None:
    """Gives each batch normalisation the mean and variance of what reaches it."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            module.train()
    network(batch)
    network.eval()


class Values(nn.Module):
    """Joins a detector's backbone to its head."""

    def forward(self, features: dict[str, Tensor]) -> list[Tensor]:
        return list(features.values())


class Block(nn.Module):
    """A transformer layer, with the normalisation after each sum, as in BERT."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.head_width = width // heads
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))
        self.attention_norm, self.output_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def split(self, x: Tensor) -> Tensor:
        return x.view(x.size(0), x.size(1), self.heads, self.head_width).transpose(1, 2)

    def forward(self, x: Tensor, mask: Tensor, *past: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        keys, values = self.split(self.key(x)), self.split(self.value(x))
        if past:
            keys, values = torch.cat([past[0], keys], 2), torch.cat([past[1], values], 2)
        scores = self.split(self.query(x)) @ keys.transpose(2, 3) / math.sqrt(self.head_width)
        context = ((scores + mask).softmax(-1) @ values).transpose(1, 2)
        context = context.reshape(x.size(0), x.size(1), self.heads * self.head_width)
        x = self.attention_norm(x + self.merge(context))
        return self.output_norm(x + self.feed_forward(x)), keys, values


class Bert(nn.Module):
    def __init__(self, layers: int, width: int, heads: int) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(VOCABULARY, width), nn.Embedding(512, width)
        self.segments = nn.Embedding(2, width)
        self.norm = nn.LayerNorm(width)
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(layers))
        self.pooler = nn.Linear(width, width)

    def forward(self, tokens: Tensor, attended: Tensor, segments: Tensor) -> tuple[Tensor, Tensor]:
        positions = self.positions(torch.arange(tokens.size(1)))
        x = self.norm(self.words(tokens) + self.segments(segments) + positions)
        mask = (1.0 - attended[:, None, None, :].float()) * -10000.0
        for block in self.blocks:
            x = block(x, mask)[0]
        return x, self.pooler(x[:, 0]).tanh()


class DecoderStep(nn.Module):
    """Takes new tokens and each layer's past keys and values; gives logits and the present ones."""

    def __init__(self, layers: int, width: int, heads: int, vocabulary: int) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(2048, width)
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(layers))
        self.logits = nn.Linear(width, vocabulary)

    def forward(self, tokens: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        seen = torch.arange(past[0].size(2) + tokens.size(1))
        new = seen[past[0].size(2) :]
        mask = (seen[None, :] > new[:, None]).float() * -10000.0
        x = self.words(tokens) + self.positions(new)
        present = []
        for index, block in enumerate(self.blocks):
            x, keys, values = block(x, mask, *past[2 * index : 2 * index + 2])
            present += [keys, values]
        return (self.logits(x), *present)


class DecodingLoop(nn.Module):
    """Greedy decoding that attends to its own growing history, with a branch in each trip."""

    def __init__(self, width: int, vocabulary: int) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary, width)
        self.mix, self.even, self.odd = (nn.Linear(width, width) for _ in range(3))
        self.norm = nn.LayerNorm(width)
        self.logits = nn.Linear(width, vocabulary)

    def forward(self, state: Tensor, limit: Tensor) -> tuple[Tensor, Tensor]:
        history = state
        token = torch.ones([1], dtype=torch.int64)
        tokens = token
        # Not tokens.size(0): the export fixes that shape, and ONNX Runtime then loops for ever.
        trips = torch.zeros_like(limit)
        while bool(trips < limit) and bool(token != 0):
            context = (state @ history.transpose(0, 1) * 0.002).softmax(-1) @ history
            x = self.mix(context) + self.words(token)
            if bool(token % 2 == 0):  # noqa: SIM108
                x = self.even(x).tanh()
            else:
                x = self.odd(x).relu()
            state = self.norm(x)
            token = self.logits(state).argmax(-1)
            history = torch.cat([history, state])
            tokens = torch.cat([tokens, token])
            trips = trips + 1
        return tokens, history
