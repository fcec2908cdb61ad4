"""Ways to apply a layer that say something to autograd. Each takes the layer and its input."""

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


@torch.compiler.allow_in_graph
def reversed_unseen(x):
    return Reversed.apply(x)


@torch.compiler.allow_in_graph
def scaled_unseen(x):
    with torch.no_grad():
        scale = x.mean()
    return x * scale


def under(mode):
    def twist(layer, x):
        with mode():
            target = layer(x * 2)
        return layer(x * 1) - target

    return twist


def hooked(layer, x):
    y = layer(x * 1).clone()
    if y.requires_grad:
        y.register_hook(lambda gradient: None if gradient is None else gradient * 3)
    return y


def through_views(layer, x):
    y = layer(x * 1) * 2
    rows = y.flatten(2)
    before = (y + 1).tanh()
    y[:, :1] = 0
    rows.add_(1)
    return before + y.sin()


def changed_without_gradient(layer, x):
    y = layer(x * 1) + 1
    with torch.no_grad():
        y.mul_(2)
    return y


def filled_canvas(layer, x):
    y = layer(x * 1)
    canvas = torch.zeros_like(y)
    canvas[:, :, 1:] = y[:, :, :-1]
    return canvas * y


def reshaped_in_place(layer, x):
    y = layer(x * 1) + 1
    first = y.sum(0)
    return y.unsqueeze_(0).transpose_(0, 1).sum(1) + first


def view_without_gradient(layer, x):
    y = layer(x * 1)
    with torch.no_grad():
        column = y[..., :1]
    return y + column


def rounded_through_data(layer, x):
    y = layer(x * 1).sigmoid()
    y.data.mul_(4).round_()
    return y


TWISTS = {
    "a result that is rounded through data": rounded_through_data,
    "a checkpoint": lambda layer, x: checkpoint(
        lambda t: F.dropout(t.tanh(), 0.3), layer(x * 1), use_reentrant=False
    ),
    "a Function": lambda layer, x: Reversed.apply(layer(x * 1)),
    "a Function that Dynamo does not read": lambda layer, x: reversed_unseen(layer(x * 1)),
    "no_grad that Dynamo does not read": lambda layer, x: scaled_unseen(layer(x * 1)),
    "a complex number": lambda layer, x: torch.exp(1j * layer(x * 1)).real,
    "data": lambda layer, x: (y := layer(x * 1)) * y.data.tanh(),
    "detach": lambda layer, x: (y := layer(x * 1)) * y.detach().tanh(),
    "dropout": lambda layer, x: F.dropout2d(F.dropout(layer(x * 1), 0.2), 0.2),
    "a hook": hooked,
    "inference_mode": under(torch.inference_mode),
    "no_grad": under(torch.no_grad),
    "a slice that keeps everything": lambda layer, x: layer(x * 1)[..., : x.shape[2], :],
    "an unknown operation": lambda layer, x: layer(x.cos()).sin(),
    "writes through views": through_views,
    "a write under no_grad": changed_without_gradient,
    "a write that brings a gradient": filled_canvas,
    "a new shape in place": reshaped_in_place,
    "a view under no_grad": view_without_gradient,
    "a reflection that crops": lambda layer, x: F.pad(layer(x * 1), (-5, 5, 0, 0), "reflect"),
}
