"""OECNN in PyTorch. No PyTorch library has an octant search, so its indices come free."""

import numpy as np
import torch
from torch import nn

from benchmarks.timing import Work


def unit(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)
    )


class OEConv(nn.Module):
    """Works on rows `[B * N, C]`."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.along = unit(2 * (3 + inputs), outputs)
        self.across = unit(8 * outputs, outputs)
        self.pointwise = unit(inputs, outputs)

    def forward(self, x: torch.Tensor, offsets: torch.Tensor, near: torch.Tensor) -> torch.Tensor:
        neighbors = torch.cat([offsets, x.index_select(0, near)], dim=1)
        octants = self.along(neighbors.view(8 * len(x), -1))
        return self.across(octants.view(len(x), -1)) + self.pointwise(x)


class OECNN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            [OEConv(3, 32), OEConv(32, 64), OEConv(64, 128), OEConv(128, 256)]
        )
        self.head = nn.Sequential(
            unit(4 * 480, 512), nn.Dropout(), unit(512, 256), nn.Dropout(), nn.Linear(256, 40)
        )

    def forward(self, xyz: torch.Tensor, near: torch.Tensor) -> torch.Tensor:
        x, outputs = xyz.flatten(0, 1), []
        offsets = x.index_select(0, near) - x.repeat_interleave(16, dim=0)
        for conv in self.convs:
            x = conv(x, offsets, near)
            outputs.append(x)
        joined = torch.cat(outputs, dim=1).view(*xyz.shape[:2], -1)
        return self.head(joined.topk(4, dim=1).values.flatten(1))


def steps(
    xyz: np.ndarray, labels: np.ndarray, indices: np.ndarray, compiled: bool
) -> dict[str, Work]:
    batch, size = xyz.shape[:2]
    near = torch.from_numpy(indices.reshape(batch, -1) + size * np.arange(batch)[:, None])
    points, model = torch.from_numpy(xyz), OECNN()
    network = torch.compile(model, dynamic=False) if compiled else model
    optimizer = torch.optim.Adam(model.parameters())

    def train() -> None:
        model.train()
        optimizer.zero_grad()
        logits = network(points, near.flatten())
        nn.functional.cross_entropy(logits, torch.from_numpy(labels)).backward()
        optimizer.step()

    def infer(count: int) -> torch.Tensor:
        model.eval()
        with torch.no_grad():
            return network(points[:count], near[:count].flatten())

    return {"train": train, "infer": lambda: infer(batch), "latency": lambda: infer(1)}
