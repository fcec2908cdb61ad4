"""Small modules for the tests of `torch.compile`."""

import random

import torch
from torch import nn

from bench.common import models
from specconv.torch import report

# The smallest of each of torchvision's convolutional families.
FAMILIES = [
    "alexnet",
    "convnext_tiny",
    "densenet121",
    "efficientnet_b0",
    "efficientnet_v2_s",
    "googlenet",
    "inception_v3",
    "mnasnet0_5",
    "mobilenet_v2",
    "mobilenet_v3_small",
    "regnet_x_400mf",
    "regnet_y_400mf",
    "resnet18",
    "resnext50_32x4d",
    "shufflenet_v2_x0_5",
    "squeezenet1_1",
    "vgg11_bn",
    "wide_resnet50_2",
]


def compiled(model, dynamic=None, **options):
    return torch.compile(model, backend="specconv", dynamic=dynamic, options=options)


def small():
    layers = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True)
    model = nn.Sequential(*layers, nn.Conv2d(8, 8, 3))
    models.calibrate(model, torch.randn(4, 3, 8, 8))
    return model.eval()


def left_to_pytorch():
    return [line for line in report().splitlines() if " PyTorch " in line]


def only_counters_are_left():
    return all(": add_ " in row for row in left_to_pytorch())


class Between(nn.Module):
    """A function, with a convolution before it."""

    def __init__(self, function, rank=2):
        super().__init__()
        self.conv, self.function = getattr(nn, f"Conv{rank}d")(3, 8, 1), function

    def forward(self, x):
        return self.function(self.conv(x))


class Pair(nn.Module):
    """Two convolutions and any further parts, in float64, which `body(self, x)` joins."""

    def __init__(self, body, **parts):
        super().__init__()
        torch.manual_seed(0)
        self.body = body
        self.first, self.second = (nn.Conv2d(4, 4, 3, padding=1) for _ in range(2))
        for name, part in parts.items():
            self.add_module(name, part)
        self.double()

    def forward(self, x):
        return self.body(self, x)


class _Each(nn.Module):
    def __init__(self, layers, functions):
        super().__init__()
        self.layers, self.functions = layers, functions

    def forward(self, x):
        return tuple(f(x) for f in (*self.layers, *self.functions))


def every_kind_of_operation():
    modules = nn.ModuleList(
        [
            *(
                nn.ReLU6(),
                nn.LeakyReLU(0.2),
                nn.PReLU(8),
                nn.ELU(),
                nn.SELU(),
                nn.SiLU(),
                nn.Mish(),
            ),
            *(
                nn.GELU(),
                nn.GELU("tanh"),
                nn.Hardswish(),
                nn.Hardsigmoid(),
                nn.Softmax(1),
                nn.LogSoftmax(-1),
            ),
            *(
                nn.BatchNorm2d(8, affine=False),
                nn.GroupNorm(2, 8),
                nn.InstanceNorm2d(8, affine=True),
            ),
            *(nn.LayerNorm(12), nn.LayerNorm((6, 12), elementwise_affine=False), nn.Linear(12, 5)),
            *(
                nn.MaxPool2d(3, 2, 1, ceil_mode=True),
                nn.AvgPool2d(3, 2, 1, count_include_pad=False),
            ),
            *(
                nn.AdaptiveAvgPool2d((3, 4)),
                nn.AdaptiveAvgPool2d(1),
                nn.PixelShuffle(2),
                nn.PixelUnshuffle(2),
            ),
            *(
                nn.ConstantPad2d((1, -1, 0, 2), 3),
                nn.ReflectionPad2d(2),
                nn.ReplicationPad2d((0, 1, 2, 0)),
            ),
            *(
                nn.Upsample(scale_factor=2),
                nn.Upsample(scale_factor=1.7),
                nn.Upsample((7, 5), mode="bilinear"),
            ),
            *(
                nn.Upsample(scale_factor=0.7, mode="bilinear"),
                nn.Upsample((9, 9), mode="bicubic", align_corners=True),
            ),
            *(
                nn.ConvTranspose2d(8, 4, 3, 2, 1, 1, groups=2),
                nn.Conv2d(8, 8, 2, padding="same"),
                nn.Dropout(),
            ),
        ]
    )
    functions = (
        lambda x: torch.cat(x.chunk(3, 1)[::-1], 1) - 2 * x,
        lambda x: (1 - x).add(x, alpha=3).maximum(x / 3),
        lambda x: x[1:, ::2, -1].unsqueeze(0).transpose(0, 2).squeeze().sigmoid(),
        lambda x: x.permute(0, 2, 3, 1).reshape(2, -1).pow(2).add(1).rsqrt(),
        lambda x: x.mean((2, 3), True).expand_as(x) * x.amax(1, True) + x.sum(0).repeat(2, 1, 1, 1),
        lambda x: torch.stack([x, x.addcmul(x, x.sum(), value=0.01)], -2),
        lambda x: x.clamp(min=0),
    )
    return Between(_Each(modules, functions)).eval()


class RandomNetwork(nn.Module):
    """Values are read any number of times, so that their gradients must be summed.

    A twist takes a layer and its input, and applies it in some way. Half of the layers get one.
    """

    def __init__(self, seed, twists=()):
        super().__init__()
        draw, self.steps, self.layers, widths = random.Random(seed), [], nn.ModuleList(), [3]
        for _ in range(12):
            first = draw.choice([len(widths) - 1, draw.randrange(len(widths))])
            width = widths[first]
            second = draw.choice([i for i, other in enumerate(widths) if other == width])
            kind = (
                draw.choice(("conv", "conv", "norm", "function", "add", "gate", "cat", "half"))
                if self.steps
                else "conv"
            )
            groups = draw.choice((1, width))
            outputs = width if groups > 1 else draw.choice((width, 20))
            layers = {
                "conv": nn.Conv2d(
                    width, outputs, draw.choice((1, 3)), padding="same", groups=groups
                ),
                # With the usual epsilon, a filter near zero leaves gradients that are mostly noise.
                "norm": nn.Sequential(nn.BatchNorm2d(width, 1e-3), nn.SiLU(inplace=True)),
                "function": draw.choice((nn.Tanh(), nn.GELU(), nn.AvgPool2d(3, 1, 1))),
            }
            self.layers.append(layers.get(kind, nn.Identity()))
            self.steps.append((kind, first, second))
            widths.append(
                {"conv": outputs, "cat": 2 * width, "half": width - width // 2}.get(kind, width)
            )

        self.stem = nn.Conv2d(3, 3, 1)
        self.twists = [
            draw.choice(twists) if twists and draw.random() < 0.5 else None for _ in self.steps
        ]

    def forward(self, x):
        values = [self.stem(x)]
        for layer, (kind, first, second), twist in zip(
            self.layers, self.steps, self.twists, strict=True
        ):
            a, b = values[first], values[second]
            if kind == "add":
                a = a + b
            elif kind == "gate":
                a = a * b.mean((2, 3), True).sigmoid()
            elif kind == "cat":
                a = torch.cat([b, a], 1)
            elif kind == "half":
                a = a[:, a.shape[1] // 2 :]
            values.append(twist(layer, a) if twist else layer(a))
        return tuple(values[1::3]) + tuple(values[-1:])
