"""The ops as a PyTorch user would write them. Each function returns its formulations by name."""

from collections.abc import Callable
from functools import partial

import torch

from benchmarks.timing import Work

CHUNK_PAIRS = 2**27


def sampling(xyz: torch.Tensor, num_samples: int) -> dict[str, Work]:
    batch, size, _ = xyz.shape
    gaps = xyz.new_empty(batch, size)
    taken = torch.zeros(batch, 1, dtype=torch.int64, device=xyz.device)

    def step() -> None:
        sample = xyz.take_along_dim(taken[..., None], 1)
        torch.minimum(gaps, (xyz - sample).square_().sum(2), out=gaps)
        torch.argmax(gaps, 1, keepdim=True, out=taken)

    # Neither formulation is charged for storing its picks.
    def loop(advance: Work, steps_each: int) -> None:
        gaps.fill_(torch.inf)
        taken.zero_()
        for _ in range(num_samples // steps_each):
            advance()

    formulations: dict[str, Work] = {"loop": partial(loop, step, 1)}
    if xyz.is_cuda:
        step()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(64):
                step()
        formulations["CUDA graph"] = partial(loop, graph.replay, 64)
    return formulations


def _in_chunks(xyz: torch.Tensor, search: Callable[[torch.Tensor], torch.Tensor]) -> Work:
    chunks = xyz.split(max(CHUNK_PAIRS // (xyz.shape[0] * xyz.shape[1]), 1), dim=1)
    return lambda: torch.cat([search(chunk) for chunk in chunks], dim=1)


def knn(xyz: torch.Tensor, k: int) -> dict[str, Work]:
    """Distances come from a matrix product, which is inexact but fastest."""

    def by_product(queries: torch.Tensor) -> torch.Tensor:
        return (
            torch.baddbmm(xyz.square().sum(2)[:, None], queries, xyz.mT, beta=-0.5).topk(k).indices
        )

    return {
        "cdist, topk": _in_chunks(
            xyz, lambda q: torch.cdist(q, xyz).topk(k, largest=False).indices
        ),
        "baddbmm, topk": _in_chunks(xyz, by_product),
    }


def _first_hits(
    xyz: torch.Tensor, k: int, hits: Callable[[torch.Tensor], list[torch.Tensor]]
) -> dict[str, Work]:
    earliness = torch.arange(xyz.shape[1], 0, -1, dtype=torch.float32, device=xyz.device)
    places = torch.arange(1, k + 1, dtype=torch.int32, device=xyz.device)

    def by_ranking(hit: torch.Tensor) -> torch.Tensor:
        return (hit * earliness).topk(k).indices

    def by_counting(hit: torch.Tensor) -> torch.Tensor:
        return torch.searchsorted(
            hit.cumsum(2, dtype=torch.int32), places.repeat(*hit.shape[:2], 1)
        )

    def search(
        choose: Callable[[torch.Tensor], torch.Tensor], queries: torch.Tensor
    ) -> torch.Tensor:
        return torch.stack([choose(hit) for hit in hits(queries)], dim=2)

    return {
        "cdist, topk": _in_chunks(xyz, partial(search, by_ranking)),
        "cdist, cumsum": _in_chunks(xyz, partial(search, by_counting)),
    }


def ball_query(xyz: torch.Tensor, radius: float, k: int) -> dict[str, Work]:
    return _first_hits(xyz, k, lambda queries: [torch.cdist(queries, xyz) < radius])


def octant_search(xyz: torch.Tensor, radius: float, per_octant: int) -> dict[str, Work]:
    def hits(queries: torch.Tensor) -> list[torch.Tensor]:
        masks = [torch.cdist(queries, xyz) < radius]
        for axis in range(3):
            above = xyz[:, None, :, axis] > queries[:, :, None, axis]
            masks = [mask & side for mask in masks for side in (~above, above)]
        return masks

    return _first_hits(xyz, per_octant, hits)


def _flat_rows(table: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """`[rows, terms]`, into the table as a matrix. The peers get these for free."""
    batch, size, planes, _ = table.shape
    first = torch.arange(batch, device=table.device)[:, None, None] * size
    plane = torch.arange(indices.shape[2], device=table.device) % planes
    return ((first + indices) * planes + plane).flatten(0, 1)


def gather_sum(
    table: torch.Tensor, indices: torch.Tensor, weights: torch.Tensor | None
) -> dict[str, Work]:
    rows, matrix = _flat_rows(table, indices), table.flatten(0, 2)
    flat_weights = None if weights is None else weights.flatten(0, 1)
    bag = partial(
        torch.nn.functional.embedding_bag, rows, matrix, mode="sum", per_sample_weights=flat_weights
    )
    if rows.shape[1] > 1:
        return {"embedding_bag": bag}
    return {"embedding_bag": bag, "index_select": partial(matrix.index_select, 0, rows.flatten())}


def gather_sum_grad(
    table: torch.Tensor, indices: torch.Tensor, weights: torch.Tensor | None, upstream: torch.Tensor
) -> dict[str, Work]:
    columns = _flat_rows(table, indices).T.contiguous()

    def by_index_add() -> torch.Tensor:
        grad = torch.zeros_like(table).flatten(0, 2)
        for term, rows in enumerate(columns):
            share = upstream if weights is None else upstream * weights[..., term, None]
            grad.index_add_(0, rows, share.flatten(0, 1))
        return grad

    return {"index_add": by_index_add}
