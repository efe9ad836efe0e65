import shutil
import subprocess

import pytest

from qareid.runtime.doctor import checks, probes

from helpers import call, qareid

PYCUDA = """
from unittest.mock import MagicMock
class Error(Exception): pass
init = Stream = MagicMock()
get_driver_version = lambda: {cuda}
Device = lambda number: MagicMock(compute_capability=lambda: (8, 6), **{{"name.return_value": "Fake GPU"}})
"""
TENSORRT = "from unittest.mock import MagicMock; Logger = Runtime = MagicMock(); __version__ = '11.4.0'"
DRIVER = """
#include <string.h>
int cuDriverGetVersion(int *version) { *version = 12080; return 0; }
int cuInit(unsigned flags) { return 0; }
int cuDeviceGet(int *device, int number) { *device = number; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Fake GPU"); return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = which == 75 ? 8 : 6; return 0; }
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a module where this process, and those that it starts, find it first."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")

    def write(name, code):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(code)
        monkeypatch.syspath_prepend(tmp_path)  # forgets what was not there

    return write


def test_this_machine_runs_on_its_cpu_and_is_told_what_more_would_take():
    status, out, _ = call("doctor")
    assert status == 0 and "can run: cpu" in out and "ONNX Runtime 1." in out
    assert all(name in out for name in ("instruction sets", "driver", "CUDA toolkit", "pycuda", "tensorrt"))


def test_a_library_that_aborts_is_a_finding(install, monkeypatch):
    install("onnxruntime.py", "import os; os._exit(134)")
    monkeypatch.setattr(checks, "IS_X86", False)
    result = qareid("doctor")
    assert "cpu" not in result["targets"] and "exit status 134" in result["checks"][0]["found"]


@pytest.mark.parametrize(("cuda", "remedy"), [(13000, None), (12080, "driver 580 or later, or: pip uninstall")])
def test_tensorrt_is_started_and_an_old_driver_is_named(install, cuda, remedy):
    install("tensorrt.py", TENSORRT), install("pycuda/driver.py", PYCUDA.format(cuda=cuda))
    check = checks.check_target("tensorrt", {}, None)
    assert check["ok"] if remedy is None else remedy in check["remedy"], check


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_driver_is_asked_without_any_package(tmp_path, monkeypatch):
    subprocess.run(["cc", "-shared", "-o", tmp_path / "libcuda.so.1", "-xc", "-"], input=DRIVER.encode(), check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert probes.ask("driver") == {"cuda": 12080, "gpu": "Fake GPU", "sm": 86}


def test_what_to_install_follows_the_driver_and_the_board(tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "find_spec", lambda name: None)
    monkeypatch.setattr(checks, "JETSON_RELEASE", tmp_path / "release")
    (tmp_path / "release").write_text("# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic, EABI: aarch64\n")
    assert checks.jetson_release() == "36.4.3"
    assert checks.check_target("tensorrt", {"cuda": 12060}, None)["remedy"].endswith("tensorrt-cu12")
    assert checks.check_target("tensorrt", {"cuda": 13000}, None)["remedy"] == "pip install '.[tensorrt]'"
    assert "docs/jetson.md" in checks.check_target("tensorrt", {"cuda": 12060}, "36.4.3")["remedy"]
    assert "--gpus all" in checks.check_driver({"cuda": 13000, "status": 100}, None)["remedy"]
