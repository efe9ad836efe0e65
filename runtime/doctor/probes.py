"""Questions to the machine. Each is asked in a process of its own, since a broken library can abort or hang."""

import ctypes
import json
import subprocess
import sys
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

from qareid.runtime.inference.backends.cuda import Gpu, NoGpuError, UnsuitedGpuError

LONGEST_SECONDS = 120
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76  # CUdevice_attribute
MARK = "answer: "  # libraries print too

type Answer = dict[str, Any]  # with `error`, if it failed


def module(name: str) -> Answer:
    return {"version": getattr(import_module(name), "__version__", "")}


def instruction_sets() -> Answer:
    from qareid.runtime.inference.backends.instructions import supported_instruction_sets

    import_module("numba")
    return {"names": supported_instruction_sets()}


def driver() -> Answer:
    """Straight from the driver's library, so that it needs none of the packages."""
    cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    version, device, major, minor = (ctypes.c_int() for _ in range(4))
    cuda.cuDriverGetVersion(ctypes.byref(version))
    if status := cuda.cuInit(0) or cuda.cuDeviceGet(ctypes.byref(device), 0):
        return {"cuda": version.value, "status": status}
    cuda.cuDeviceGetName(name := ctypes.create_string_buffer(256), len(name), device)
    cuda.cuDeviceGetAttribute(ctypes.byref(major), CAPABILITY_MAJOR, device)
    cuda.cuDeviceGetAttribute(ctypes.byref(minor), CAPABILITY_MINOR, device)
    return {"cuda": version.value, "gpu": name.value.decode(), "sm": 10 * major.value + minor.value}


def target(name: str) -> Answer:
    """Starts the GPU as `Engine.load` does."""
    try:
        return Gpu(name).identity
    except UnsuitedGpuError as error:
        return {"error": error.cause, "remedy": error.remedy}
    except NoGpuError as error:
        return {"error": str(error.__cause__)}


def ask(question: str, *arguments: str) -> Answer:
    command = [sys.executable, "-m", __name__, question, *arguments]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=LONGEST_SECONDS)
    except subprocess.TimeoutExpired:
        return {"error": f"no answer in {LONGEST_SECONDS} seconds"}
    if MARK in done.stdout:
        return json.loads(done.stdout.partition(MARK)[2].splitlines()[0])
    last_words = done.stderr.strip().splitlines()[-1:]
    crash = [] if done.returncode == 1 else [f"it crashed with exit status {done.returncode}"]
    return {"error": ": ".join(crash + last_words)}


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        answer = globals()[sys.argv[1]](*sys.argv[2:])
    print(MARK + json.dumps(answer), flush=True)
