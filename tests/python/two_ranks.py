"""One rank of DistributedDataParallel. It saves its weights after compiled and eager training."""

import sys

import torch
from torch import distributed, nn

import specconv


class Network(nn.Sequential):
    def forward(self, x):  # behind DistributedDataParallel, the compiler skips PyTorch's own code
        return super().forward(x)


def train(wrap):
    torch.manual_seed(0)
    blocks = [(nn.Conv2d(128, 128, 3, padding=1), nn.BatchNorm2d(128), nn.SiLU()) for _ in range(4)]
    model = Network(*(layer for block in blocks for layer in block))
    # Small buckets make the compiler cut the graph between them.
    run = wrap(nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1.5))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    torch.manual_seed(distributed.get_rank())
    for _ in range(3):
        optimizer.zero_grad()
        run(torch.randn(4, 128, 8, 8)).square().mean().backward()
        optimizer.step()
    return nn.utils.parameters_to_vector(model.parameters()).detach()


distributed.init_process_group("gloo")
weights = train(lambda model: torch.compile(model, backend="specconv")), train(lambda model: model)
assert "Swish" in specconv.torch.report(), specconv.torch.report()
torch.save(weights, f"{sys.argv[1]}/{distributed.get_rank()}.pt")
distributed.destroy_process_group()
