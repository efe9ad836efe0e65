"""Doubles for TensorRT and pycuda. ONNX Runtime does the arithmetic, and nothing happens until the stream is awaited.

test_gpu_runtime.py holds the TensorRT doubles against the real bindings. pycuda imports only beside a driver, so
its doubles follow its source, src/wrapper/wrap_cudadrv.cpp.
"""

import json
import os
import subprocess
import sys
from collections import deque
from importlib.machinery import ModuleSpec
from pathlib import Path
from threading import current_thread, main_thread
from types import SimpleNamespace

import numpy as np
import onnx

from qareid.export.gpu import engines
from qareid.runtime.inference.backends import trial
from qareid.runtime.inference.backends.cpu import Session


class Machine:
    def __init__(self):
        self.name, self.capability, self.free = "Fake GPU", (8, 6), 2**30
        self.plugin = "works"  # or "wrong", "unbuildable", "faults", "aborts" or "refuses"
        self.driver, self.faulted, self.count = 13000, False, 0
        self.launched = []
        self.zeros = None  # or "one query", "resident", "one crop" or "detector": where it gives zeros
        self.memory, self.pinned, self.queue, self.pushed, self.uploaded = {}, [], deque(), 0, 0

    def install(self, monkeypatch, version="10.16.0"):
        def current(function):
            def checked(*arguments):
                assert self.pushed, "no current context"
                self.check()
                return function(*arguments)

            return checked

        context = SimpleNamespace(push=lambda: self.shift(1), pop=lambda: self.shift(-1))
        device = SimpleNamespace(
            name=lambda: self.name, compute_capability=lambda: self.capability, retain_primary_context=lambda: context
        )
        driver = SimpleNamespace(
            Error=LogicError,
            get_driver_version=lambda: self.driver,
            init=lambda: None,
            Device=lambda number: device,
            Stream=current(lambda: SimpleNamespace(handle=77, synchronize=self.drain)),
            Event=current(lambda: Event(self)),
            mem_get_info=current(lambda: (self.free, self.free)),
            mem_alloc=current(self.allocate),
            pagelocked_empty=current(self.pin),
            memcpy_htod=current(self.upload),
            memcpy_htod_async=current(lambda to, source, stream: self.later(source, lambda: self.upload(to, source))),
            memcpy_dtoh_async=current(lambda to, source, stream: self.later(to, lambda: self.download(to, source))),
        )
        self.trt = SimpleNamespace(
            __spec__=ModuleSpec("tensorrt", None),
            __version__=version,
            Logger=Logger,
            Runtime=lambda logger: Runtime(self),
            TensorIOMode=SimpleNamespace(INPUT="input", OUTPUT="output"),
            nptype=lambda kind: kind,
        )
        monkeypatch.setitem(sys.modules, "tensorrt", self.trt)
        monkeypatch.setitem(sys.modules, "pycuda.driver", driver)
        monkeypatch.setattr(engines, "subprocess", SimpleNamespace(run=self.build, PIPE=None, STDOUT=None))
        monkeypatch.setattr(trial, "subprocess", SimpleNamespace(**vars(subprocess) | {"run": self.run_trial}))
        return self

    def run_trial(self, command, **options):
        """A real process, on a machine like this one."""
        state = {name: getattr(self, name) for name in ("name", "capability", "plugin", "driver", "zeros")}
        code = f"""
import runpy, sys, types; sys.path.append({str(Path(__file__).parent)!r})
import fake_gpu
vars(machine := fake_gpu.Machine()).update({state!r})
machine.install(types.SimpleNamespace(setitem=dict.__setitem__, setattr=setattr), {self.trt.__version__!r})
runpy.run_module({command[2]!r}, run_name="__main__")"""
        return subprocess.run([command[0], "-c", code, *command[3:]], **options)

    def check(self):
        if self.faulted:
            raise LogicError("an illegal memory access was encountered")

    def build(self, command, **options):
        job = json.loads(command[-1])
        if job["plugin"] and self.plugin == "unbuildable":
            return subprocess.CompletedProcess(command, 134, "")
        graph = Path(
            job["graph"].replace("matcher_plugin.onnx", "matcher.onnx")
        ).read_bytes()  # the plugin's twin does its arithmetic
        inputs = {each.name: each.type.tensor_type for each in onnx.load(job["graph"]).graph.input}
        header = {
            "profiles": job["profiles"],
            "inputs": {
                name: [each.elem_type, [dim.dim_param or dim.dim_value for dim in each.shape.dim]]
                for name, each in inputs.items()
            },
            "plugin": bool(job["plugin"]),
        }
        Path(job["engine"]).write_bytes(json.dumps(header).encode() + b"\n" + graph)
        return subprocess.CompletedProcess(command, 0, "")

    def shift(self, step):
        self.pushed += step

    def allocate(self, size):
        self.count += 1
        address = self.count << 32
        self.memory[address] = np.full(size, 0xFF, np.uint8)  # NaN until written
        return DeviceAllocation(self, address)

    def pin(self, shape, kind):
        self.pinned.append(np.empty(shape, kind))
        return self.pinned[-1]

    def at(self, address, size):
        block = self.memory[int(address) >> 32 << 32][int(address) % 2**32 :][:size]
        assert len(block) == size, "out of bounds"
        return block

    def upload(self, address, source):
        assert source.flags.c_contiguous
        self.at(address, source.nbytes)[:] = np.frombuffer(source, np.uint8)
        self.uploaded += source.nbytes

    def download(self, target, address):
        target[...] = self.at(address, target.nbytes).view(target.dtype).reshape(target.shape)

    def later(self, host, work):
        assert any(host.base is buffer for buffer in self.pinned), "an asynchronous copy needs pinned memory"
        self.queue.append(work)

    def drain(self, until=None):
        while self.queue and (until is None or until in self.queue):
            self.queue.popleft()()
        self.check()


class LogicError(Exception):
    pass


class DeviceAllocation:
    """As in pycuda's cuda.hpp, it is freed in its context, or on the thread that made the context."""

    def __init__(self, machine, address):
        self.machine, self.address = machine, address

    def __int__(self):
        return self.address

    def __del__(self):
        if self.machine.pushed or current_thread() is main_thread():
            del self.machine.memory[self.address]


class Event:
    def __init__(self, machine):
        self.machine = machine

    def record(self, stream):
        self.mark = lambda: None
        self.machine.queue.append(self.mark)
        return self

    def synchronize(self):
        self.machine.drain(self.mark)


class Logger:
    ERROR = 1

    def __init__(self, severity):
        self.min_severity = severity


class Runtime:
    def __init__(self, machine):
        self._machine = machine

    def deserialize_cuda_engine(self, serialized_engine):
        header, _, graph = serialized_engine.partition(b"\n")
        return ICudaEngine(self._machine, json.loads(header), graph) if graph else None


class ICudaEngine:
    def __init__(self, machine, header, graph):
        self._machine, self._header, self._session = machine, header, Session(graph, for_gpu=True)
        model = onnx.load_from_string(graph).graph
        self._tensors = {
            each.name: [
                each.type.tensor_type.elem_type,
                [dim.dim_param or dim.dim_value for dim in each.type.tensor_type.shape.dim],
            ]
            for each in (*model.input, *model.output)
        }
        self._graph_types = {name: self.get_tensor_dtype(name) for name in self._tensors}
        self._tensors |= header["inputs"]
        self.num_io_tensors = len(self._tensors)

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_mode(self, name):
        return "input" if name in self._header["inputs"] else "output"

    def get_tensor_dtype(self, name):
        return onnx.helper.tensor_dtype_to_np_dtype(self._tensors[name][0])

    def get_tensor_profile_shape(self, name, profile_index):
        profile = self._header["profiles"][profile_index]
        return list(zip(*(profile.get(dim, [dim] * 3) for dim in self._tensors[name][1]), strict=True))

    def create_execution_context(self):
        return IExecutionContext(self)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._profile, self._shapes, self._addresses = engine, 0, {}, {}

    def set_optimization_profile_async(self, profile_index, stream_handle):
        self._profile = profile_index
        return True

    def set_input_shape(self, name, shape):
        least, _, most = self._engine.get_tensor_profile_shape(name, self._profile)
        self._shapes[name] = shape
        return all(low <= side <= high for low, side, high in zip(least, shape, most, strict=True))

    def get_tensor_shape(self, name):
        tensors, sizes = self._engine._tensors, {}
        for each, shape in self._shapes.items():
            sizes |= {dim: side for dim, side in zip(tensors[each][1], shape, strict=True) if isinstance(dim, str)}
        return tuple(int(eval(str(dim), sizes)) for dim in tensors[name][1])  # such as "height/8"

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return memory % 256 == 0

    def execute_async_v3(self, stream_handle):
        engine, machine, addresses = self._engine, self._engine._machine, dict(self._addresses)
        shapes = {name: self.get_tensor_shape(name) for name in engine._tensors}

        def tensor(name):
            size = np.prod(shapes[name]) * engine.get_tensor_dtype(name).itemsize
            values = machine.at(addresses[name], size).view(engine._graph_types[name])
            return values.reshape(*shapes[name][:-1], -1)

        plugin = machine.plugin if engine._header["plugin"] else "works"
        paths = {
            "one query": shapes.get("query_cells", [0])[0] == 1,
            "one crop": shapes.get("images", [0])[0] == 1,
            "detector": "stride8" in shapes,
            "resident": any(address % 2**32 for address in addresses.values()),
        }
        factor = 0 if paths.get(machine.zeros) else -1 if plugin == "wrong" else 1

        def work():
            if plugin == "aborts":
                os._exit(134)
            machine.faulted |= plugin == "faults"
            for name, values in engine._session({name: tensor(name) for name in engine._header["inputs"]}).items():
                tensor(name)[...] = factor * values

        if plugin == "refuses":
            return False
        machine.queue.append(work)
        machine.launched.append(shapes)
        return stream_handle == 77
