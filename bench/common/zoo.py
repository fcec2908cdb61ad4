"""Small copies of well-known architectures that torchvision lacks, with random weights."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _unit(inputs: int, outputs: int, taps: int = 1, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, taps, stride, taps // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU())


class _PartialStage(nn.Module):
    """Half of the channels pass through bottlenecks, and every result is joined at the end."""

    def __init__(self, inputs: int, outputs: int, depth: int, adds: bool) -> None:
        super().__init__()
        half = outputs // 2
        self.adds = adds
        self.enter = _unit(inputs, outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(_unit(half, half, 3), _unit(half, half, 3)) for _ in range(depth)
        )
        self.leave = _unit((2 + depth) * half, outputs)

    def forward(self, x: Tensor) -> Any:
        parts = list(self.enter(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]) if self.adds else block(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class Detector(nn.Module):
    """Shaped like YOLOv8n: a backbone, a feature pyramid in both directions, and decoded boxes."""

    BINS, CLASSES = 16, 80

    def __init__(self) -> None:
        super().__init__()
        self.stem = _unit(3, 16, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(_unit(width // 2, width, 3, 2), _PartialStage(width, width, depth, True))
            for width, depth in ((32, 1), (64, 2), (128, 2), (256, 1))
        )
        self.narrow, self.widen = _unit(256, 128), _unit(512, 256)
        self.up = nn.ModuleList(_PartialStage(3 * width, width, 1, False) for width in (128, 64))
        self.shrink = nn.ModuleList(_unit(width, width, 3, 2) for width in (64, 128))
        self.down = nn.ModuleList(_PartialStage(3 * w, 2 * w, 1, False) for w in (64, 128))
        self.boxes, self.scores = (
            nn.ModuleList(
                nn.Sequential(_unit(width, n, 3), _unit(n, n, 3), nn.Conv2d(n, n, 1))
                for width in (64, 128, 256)
            )
            for n in (4 * self.BINS, self.CLASSES)
        )
        self.expectation = nn.Conv2d(self.BINS, 1, 1, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        x, levels = self.stem(images), []
        for stage in self.stages:
            levels.append(x := stage(x))
        pooled = [self.narrow(levels.pop())]
        for _ in range(3):
            pooled.append(F.max_pool2d(pooled[-1], 5, 1, 2))
        rising = [self.widen(torch.cat(pooled, 1))]
        for stage in self.up:
            larger = F.interpolate(rising[-1], scale_factor=2)
            rising.append(stage(torch.cat([larger, levels.pop()], 1)))
        maps = [rising.pop()]
        for shrink, stage in zip(self.shrink, self.down, strict=True):
            maps.append(stage(torch.cat([shrink(maps[-1]), rising.pop()], 1)))
        bins, scores = (
            torch.cat([head(x).flatten(2) for head, x in zip(heads, maps, strict=True)], 2)
            for heads in (self.boxes, self.scores)
        )
        chances = bins.unflatten(1, (4, self.BINS)).transpose(1, 2).softmax(1)
        near, far = self.expectation(chances).flatten(1, 2).chunk(2, 1)
        return torch.cat([(far - near) / 2, far + near, scores.sigmoid()], 1)


class _DilatedBlock(nn.Module):
    def __init__(self, width: int, taps: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                nn.LeakyReLU(0.1),
                nn.Conv1d(width, width, taps, padding=taps // 2 * step, dilation=step),
                nn.LeakyReLU(0.1),
                nn.Conv1d(width, width, taps, padding=taps // 2),
            )
            for step in (1, 3, 5)
        )

    def forward(self, x: Tensor) -> Tensor:
        for branch in self.branches:
            x = x + branch(x)
        return x


class Vocoder(nn.Module):
    """Shaped like HiFi-GAN V2: 80 mel bands in, and 256 samples out for each frame."""

    def __init__(self) -> None:
        super().__init__()
        widths = (64, 32, 16, 8)
        self.first = nn.Conv1d(80, 128, 7, padding=3)
        self.stretches = nn.ModuleList(
            nn.ConvTranspose1d(2 * width, width, 2 * rate, rate, rate // 2)
            for width, rate in zip(widths, (8, 8, 2, 2), strict=True)
        )
        self.blocks = nn.ModuleList(
            nn.ModuleList(_DilatedBlock(width, taps) for taps in (3, 7, 11)) for width in widths
        )
        self.last = nn.Conv1d(8, 1, 7, padding=3)

    def forward(self, bands: Tensor) -> Tensor:
        x = self.first(bands)
        for stretch, blocks in zip(self.stretches, self.blocks, strict=True):
            x = stretch(F.leaky_relu(x, 0.1))
            short, middle, long = (block(x) for block in blocks.children())
            x = (short + middle + long) / 3
        return torch.tanh(self.last(F.leaky_relu(x)))


class UNet(nn.Module):
    """In 2-D with batch normalisation, and in 3-D with instance normalisation, as is usual."""

    def __init__(self, rank: int, widths: Sequence[int], crops: bool = False) -> None:
        super().__init__()
        self.crops = crops
        conv, up = (getattr(nn, f"{kind}{rank}d") for kind in ("Conv", "ConvTranspose"))

        def unit(inputs: int, outputs: int) -> nn.Module:
            norm = nn.BatchNorm2d(outputs) if rank == 2 else nn.InstanceNorm3d(outputs, affine=True)
            return nn.Sequential(conv(inputs, outputs, 3, padding=1), norm, nn.ReLU())

        def pair(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(unit(inputs, outputs), unit(outputs, outputs))

        self.pool = getattr(nn, f"MaxPool{rank}d")(2)
        self.encoders = nn.ModuleList(pair(*step) for step in itertools.pairwise([1, *widths]))
        steps = list(itertools.pairwise(reversed(widths)))
        self.ups = nn.ModuleList(up(wide, narrow, 2, 2) for wide, narrow in steps)
        self.decoders = nn.ModuleList(pair(2 * narrow, narrow) for _, narrow in steps)
        self.last = conv(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Any:
        skips: list[Tensor] = []
        for encoder in self.encoders:
            skips.append(encoder(self.pool(skips[-1]) if skips else x))
        x = skips.pop()
        for up, decoder in zip(self.ups, self.decoders, strict=True):
            skip, x = skips.pop(), up(x)
            if self.crops:  # as many do, for sizes that the poolings do not divide
                skip = skip[..., : x.shape[-2], : x.shape[-1]]
            x = decoder(torch.cat([skip, x], 1))
        return self.last(x)


class SuperResolver(nn.Module):
    """Residual blocks, then twice the size. The defaults make it EDSR's baseline."""

    def __init__(self, width: int = 64, blocks: int = 16) -> None:
        super().__init__()

        def conv(inputs: int = width, outputs: int = width) -> nn.Module:
            return nn.Conv2d(inputs, outputs, 3, padding=1)

        self.head, self.closing = conv(inputs=3), conv()
        self.blocks = nn.ModuleList(nn.Sequential(conv(), nn.ReLU(), conv()) for _ in range(blocks))
        self.tail = nn.Sequential(conv(outputs=4 * width), nn.PixelShuffle(2), conv(outputs=3))

    def forward(self, images: Tensor) -> Any:
        x = start = self.head(images)
        for block in self.blocks:
            x = x + block(x)
        return self.tail(start + self.closing(x))
