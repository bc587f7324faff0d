"""Calls the CUDA kernels through custom_ops/testing/standalone.cc, with no TensorFlow."""

import ctypes
from ctypes import c_bool, c_float, c_int32, c_int64, c_size_t, c_void_p

import numpy as np

Allocator = ctypes.CFUNCTYPE(c_void_p, c_size_t)


class HostMemory:
    """For the emulator. New arrays hold rubbish, as a GPU's do."""

    stream = None

    def empty(self, shape, dtype):
        return np.full(shape, 113, dtype)

    def upload(self, array):
        return np.array(array, order="C")

    def download(self, array):
        return array

    def address(self, array):
        return array.ctypes.data


def struct(*fields):
    """A C struct of these ctypes values."""
    layout = [(f"field{number}", type(field)) for number, field in enumerate(fields)]
    return type("Struct", (ctypes.Structure,), {"_fields_": layout})(*fields)


class Kernels:
    """The ops, on arrays of `memory`. The structs are those of custom_ops/jobs.h."""

    def __init__(self, path, memory):
        self.library, self.memory = ctypes.CDLL(str(path)), memory
        self.last_launch = None

    def farthest_point_sample(self, xyz, num_samples, lengths=None, start=None):
        indices = self.memory.empty((len(xyz), num_samples), np.int32)
        self._run(
            "FarthestPointSample",
            self._clouds(xyz, lengths),
            self._at(start),
            c_int32(num_samples),
            self._at(indices),
        )
        return indices

    def knn(self, xyz, queries, *, k, lengths=None, query_lengths=None):
        clouds = self._clouds(xyz, lengths), self._clouds(queries, query_lengths)
        return self._search("Knn", (*queries.shape[:2], k), *clouds)

    def ball_query(self, xyz, queries, *, radius, k, lengths=None, query_lengths=None):
        clouds = self._clouds(xyz, lengths), self._clouds(queries, query_lengths)
        return self._search(
            "BallQuery", (*queries.shape[:2], k), *clouds, c_float(np.float32(radius) ** 2)
        )

    def octant_search(self, xyz, *, radius, per_octant, select="first", lengths=None):
        settings = c_float(np.float32(radius) ** 2), c_bool(select == "nearest")
        return self._search(
            "OctantSearch", (*xyz.shape[:2], 8, per_octant), self._clouds(xyz, lengths), *settings
        )

    def gather_sum(self, table, indices, weights=None):
        result = self.memory.empty((*indices.shape[:2], table.shape[-1]), np.float32)
        self._run("Gather", self._plan(table, indices, weights), self._at(table), self._at(result))
        return result

    def gather_sum_grad(self, table, indices, weights, upstream, deterministic=False):
        grad = self.memory.empty(table.shape, np.float32)
        plan = self._plan(table, indices, weights)
        self._run(
            "GatherGrad", plan, self._at(upstream), self._at(grad), deterministic=deterministic
        )
        return grad

    def top_k_pool(self, features, k, lengths=None):
        shape = (len(features), k, features.shape[2])
        results = self.memory.empty(shape, np.float32), self.memory.empty(shape, np.int32)
        self._run(
            "TopKPool", self._pool(features, k), *map(self._at, (features, lengths, *results))
        )
        return results

    def top_k_pool_grad(self, features, indices, upstream):
        grad = self.memory.empty(features.shape, np.float32)
        self._run(
            "TopKPoolGrad",
            self._pool(features, indices.shape[1]),
            *map(self._at, (indices, upstream, grad)),
        )
        return grad

    def _at(self, array):
        return c_void_p(None if array is None else self.memory.address(array))

    def _clouds(self, xyz, lengths):
        return struct(self._at(xyz), self._at(lengths), c_int64(len(xyz)), c_int32(xyz.shape[1]))

    def _plan(self, table, indices, weights):
        sizes = (*table.shape[:3], *indices.shape[1:], table.shape[3])
        return struct(self._at(indices), self._at(weights), *map(c_int64, sizes))

    def _pool(self, features, k):
        return struct(c_int64(len(features)), *map(c_int32, (*features.shape[1:], k)))

    def _search(self, name, shape, *fields):
        empty = self.memory.empty
        found = empty(shape, np.int32), empty(shape[:-1], np.int32), empty(shape, np.float32)
        self._run(name, *fields, struct(*map(self._at, found), c_int32(shape[-1])))
        return found

    def _run(self, name, *fields, deterministic=False):
        function, job, scratch = getattr(self.library, f"Run{name}"), struct(*fields), []
        function.restype = ctypes.c_char_p

        @Allocator
        def allocate(size):
            scratch.append(self.memory.empty((size,), np.uint8))
            return self.memory.address(scratch[-1])

        resources = struct(c_void_p(self.memory.stream), allocate, c_bool(deterministic))

        def launch():
            scratch.clear()
            if failure := function(
                ctypes.byref(job), c_size_t(ctypes.sizeof(job)), ctypes.byref(resources)
            ):
                raise RuntimeError(failure.decode())

        launch()
        # For timing: it runs the job again, on the same arrays, without building these structs.
        self.last_launch = launch
