"""One TensorRT engine on one CUDA stream, with its buffers made once."""

import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from math import prod
from threading import RLock
from typing import Any

import numpy as np

from qareid.runtime.errors import QaReidError
from qareid.runtime.inference.backends.requirements import LIBRARIES, obstacle
from qareid.runtime.support.cores import blocks


class NoGpuError(QaReidError):
    pass


class UnsuitedGpuError(NoGpuError):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause, self.remedy = cause, remedy

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}"


class GpuError(QaReidError):
    """CUDA or TensorRT failed at work."""


class Context:
    """A GPU's primary context, which other libraries in the process share."""

    def __init__(self, cuda: Any, device: Any) -> None:
        self.cuda, self.primary, self.lock = cuda, device.retain_primary_context(), RLock()

    @contextmanager
    def current(self) -> Iterator[None]:
        """Any thread may call, one at a time. pycuda aborts if a context is still pushed at exit."""
        try:
            with self.lock:
                self.primary.push()
                try:
                    yield
                finally:
                    self.primary.pop()
        except self.cuda.Error as error:
            raise GpuError(f"CUDA failed ({error})") from error

    def free_with(self, owner: object, held: dict[str, Any]) -> None:
        """Lets go of `held` once `owner` is gone. Outside its context, pycuda frees only on the thread that made it."""
        weakref.finalize(owner, self.free, held)

    def free(self, held: dict[str, Any]) -> None:
        with suppress(GpuError), self.current():
            held.clear()


class Gpu:
    """The first GPU."""

    def __init__(self, target: str) -> None:
        try:
            self.trt: Any = import_module(LIBRARIES[target])
            self.cuda: Any = import_module("pycuda.driver")
        except (ImportError, OSError) as error:
            needs = f"running {target} engines takes {LIBRARIES[target]}, pycuda and a driver"
            raise NoGpuError(f"{needs} ({error}); see qareid doctor") from error
        try:
            self.cuda.init()
            device = self.cuda.Device(0)
            major, minor = device.compute_capability()
            self.identity = {"gpu": device.name(), "sm": 10 * major + minor, "version": self.trt.__version__}
            if found := obstacle(target, self.trt.__version__, self.cuda.get_driver_version(), self.identity["sm"]):
                raise UnsuitedGpuError(*found)
            self.context = Context(self.cuda, device)
            self.current = self.context.current
            self.context.free_with(self, vars(self))
            with self.current():
                self.stream = self.cuda.Stream()
                self.logger = self.trt.Logger(self.trt.Logger.ERROR)
                self.runtime = self.trt.Runtime(self.logger)
        except (self.cuda.Error, GpuError, TypeError) as error:  # the last is how TensorRT's bindings fail to start
            raise NoGpuError(f"no usable NVIDIA GPU ({error}); see qareid doctor") from error


class Plan:
    """An engine in one of its profiles. `run` and what it calls need the GPU to be current."""

    def __init__(self, gpu: Gpu, engine: Any, profile: int = 0) -> None:
        self.gpu, self.engine, self.context = gpu, engine, engine.create_execution_context()
        gpu.context.free_with(self, vars(self))
        require(self.context is not None, "reserve GPU memory for an engine")
        require(self.context.set_optimization_profile_async(profile, gpu.stream.handle), "choose a profile")
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        self.inputs = [name for name in names if engine.get_tensor_mode(name) == gpu.trt.TensorIOMode.INPUT]
        self.outputs = [name for name in names if name not in self.inputs]
        self.limits = {name: engine.get_tensor_profile_shape(name, profile) for name in self.inputs}
        self.shapes: dict[str, tuple[int, ...]] = {}
        for name in self.inputs:
            self.set_shape(name, tuple(self.limits[name][2]))

        def pinned(name: str) -> np.ndarray:
            shape, kind = tuple(self.context.get_tensor_shape(name)), gpu.trt.nptype(engine.get_tensor_dtype(name))
            return gpu.cuda.pagelocked_empty(shape, kind)

        # The host fills one slot and empties its results while the GPU works on the other.
        self.slots = [({name: pinned(name) for name in names}, gpu.cuda.Event()) for _ in range(2)]
        self.device = {name: gpu.cuda.mem_alloc(buffer.nbytes) for name, buffer in self.slots[0][0].items()}

    def run_in_batches(self, images: np.ndarray, size: int) -> dict[str, np.ndarray]:
        with self.gpu.current():
            results = list(self.run({"images": images[block]} for block in blocks(len(images), size)))
        return {name: np.concatenate([result[name] for result in results]) for name in results[0]}

    def set_shape(self, name: str, shape: tuple[int, ...]) -> None:
        if self.shapes.get(name) != shape:
            require(self.context.set_input_shape(name, shape), f"set the shape of {name}")
            self.shapes[name] = shape

    def run(self, jobs: Iterable[Mapping[str, np.ndarray | int]]) -> Iterator[dict[str, np.ndarray]]:
        """Each job's outputs, in order. An input is an array, padded if short, or the GPU address of a full one."""
        pending: deque[tuple[dict[str, np.ndarray], Any]] = deque()

        def collect() -> dict[str, np.ndarray]:
            outputs, done = pending.popleft()
            done.synchronize()
            return {name: buffer.copy() for name, buffer in outputs.items()}

        self.gpu.stream.synchronize()  # an interrupted run may still be using the slots
        for number, job in enumerate(jobs):
            if len(pending) == len(self.slots):
                yield collect()
            host, done = self.slots[number % len(self.slots)]
            pending.append((self.enqueue(job, host), done.record(self.gpu.stream)))
        while pending:
            yield collect()

    def enqueue(self, job: Mapping[str, np.ndarray | int], host: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        cuda, stream = self.gpu.cuda, self.gpu.stream
        addresses = {name: int(buffer) for name, buffer in self.device.items()}
        for name in self.inputs:
            if isinstance(value := job[name], int):
                addresses[name] = value
                continue
            value = np.ascontiguousarray(value).view(host[name].dtype)
            batch = front(host[name], (max(len(value), self.limits[name][0][0]), *value.shape[1:]))
            batch[: len(value)], batch[len(value) :] = value, 0
            self.set_shape(name, batch.shape)
            cuda.memcpy_htod_async(self.device[name], batch, stream)
        for name, address in addresses.items():
            require(self.context.set_tensor_address(name, address), f"bind {name}")
        require(self.context.execute_async_v3(stream.handle), "run an engine")
        outputs = {name: front(host[name], tuple(self.context.get_tensor_shape(name))) for name in self.outputs}
        for name, buffer in outputs.items():
            cuda.memcpy_dtoh_async(buffer, self.device[name], stream)
        return outputs


def front(buffer: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return buffer.reshape(-1)[: prod(shape)].reshape(shape)


def require(succeeded: bool, action: str) -> None:
    """TensorRT reports failure by its return value, and logs the cause."""
    if not succeeded:
        raise GpuError(f"TensorRT could not {action}; its log on stderr has the cause")
