"""OECNN and PSNet in PyTorch. No library has an octant search, so OECNN's indices come free."""

import fpsample
import numpy as np
import torch
from pykdtree.kdtree import KDTree
from torch import nn

from benchmarks.timing import OUTPUTS, Work


def unit(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)
    )


def head(inputs: int) -> nn.Module:
    return nn.Sequential(
        unit(inputs, 512), nn.Dropout(), unit(512, 256), nn.Dropout(), nn.Linear(256, OUTPUTS)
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
        self.head = head(4 * 480)

    def forward(self, xyz: torch.Tensor, near: torch.Tensor) -> torch.Tensor:
        x, outputs = xyz.flatten(0, 1), []
        offsets = x.index_select(0, near) - x.repeat_interleave(16, dim=0)
        for conv in self.convs:
            x = conv(x, offsets, near)
            outputs.append(x)
        joined = torch.cat(outputs, dim=1).view(*xyz.shape[:2], -1)
        return self.head(joined.topk(4, dim=1).values.flatten(1))


class PSConv(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.transform, self.polynomial = nn.Linear(3, 10), unit(30, width)
        self.merge = unit(16 * width, width)

    def forward(self, x: torch.Tensor, offsets: torch.Tensor, near: torch.Tensor) -> torch.Tensor:
        p = torch.relu(self.transform(offsets))
        h = self.polynomial(torch.cat([p, p * p, p * p * p], dim=1))
        return self.merge((h * x.index_select(0, near)).view(len(x), -1))


class PSNetStage(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        half = width // 2
        self.mlp = nn.Sequential(unit(3 + inputs, half), unit(half, half), unit(half, width))
        self.convs = nn.ModuleList([PSConv(width) for _ in range(4)])

    def forward(self, xyz: torch.Tensor, x: torch.Tensor, near: torch.Tensor) -> torch.Tensor:
        offsets = xyz.index_select(0, near) - xyz.repeat_interleave(16, dim=0)
        x = self.mlp(torch.cat([offsets, x.index_select(0, near)], dim=1))
        x, outputs = x.view(len(xyz), 16, -1).max(dim=1).values, []
        for conv in self.convs:
            x = conv(x, offsets, near)
            outputs.append(x)
        return torch.cat(outputs, dim=1)


class PSNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine, self.coarse = PSNetStage(3, 64), PSNetStage(256, 128)
        self.top = nn.Sequential(unit(515, 256), unit(256, 512), unit(512, 1024))
        self.head = head(1024)

    def forward(
        self, xyz: torch.Tensor, near: torch.Tensor, kept: torch.Tensor, near_kept: torch.Tensor
    ) -> torch.Tensor:
        rows = xyz.flatten(0, 1)
        few, x = rows.index_select(0, kept), self.fine(rows, rows, near).index_select(0, kept)
        x = self.top(torch.cat([few, self.coarse(few, x, near_kept)], dim=1))
        return self.head(x.view(len(xyz), -1, 1024).max(dim=1).values)


def as_rows(indices: np.ndarray, size: int) -> torch.Tensor:
    """Indices `[B, ...]` into clouds of `size` points, as one list of the batch's rows."""
    starts = size * np.arange(len(indices))[:, None]
    return torch.from_numpy(indices.reshape(len(indices), -1).astype(np.int64) + starts).flatten()


def psnet_geometry(xyz: np.ndarray) -> list[torch.Tensor]:
    def nearest(clouds: np.ndarray) -> torch.Tensor:
        found = [KDTree(cloud).query(cloud, k=16)[1] for cloud in clouds]
        return as_rows(np.stack(found), clouds.shape[1])

    size = xyz.shape[1]
    kept = np.stack([fpsample.bucket_fps_kdline_sampling(cloud, size // 4, h=3) for cloud in xyz])
    few = np.take_along_axis(xyz, kept[..., None].astype(np.int64), axis=1)
    return [nearest(xyz), as_rows(kept, size), nearest(few)]


def steps(
    name: str, xyz: np.ndarray, labels: np.ndarray, octants: np.ndarray, compiled: bool, mixed: bool
) -> dict[str, Work]:
    points, model = torch.from_numpy(xyz), OECNN() if name == "OECNNClassifier" else PSNet()
    network = torch.compile(model, dynamic=False) if compiled else model
    optimizer = torch.optim.Adam(model.parameters())

    @torch.autocast("cpu", torch.bfloat16, enabled=mixed)
    def logits(count: int) -> torch.Tensor:
        if isinstance(model, OECNN):
            return network(points[:count], as_rows(octants[:count], xyz.shape[1]))
        return network(points[:count], *psnet_geometry(xyz[:count]))

    def train() -> None:
        model.train()
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits(len(xyz)), torch.from_numpy(labels)).backward()
        optimizer.step()

    def infer(count: int) -> torch.Tensor:
        model.eval()
        with torch.no_grad():
            return logits(count)

    return {"train": train, "infer": lambda: infer(len(xyz)), "latency": lambda: infer(1)}
