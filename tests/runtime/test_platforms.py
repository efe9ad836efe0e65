"""What other machines lack: `resource` on Windows, numba on ARM, and a working ONNX Runtime on some Jetsons."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from qareid.runtime import Gallery
from qareid.runtime.support import disks

from helpers import call, python

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
IMPORT_ALL = """
import importlib, pathlib, qareid.cli.main, qareid.export.build, qareid.runtime
root = pathlib.Path(qareid.runtime.__file__).parent
for path in root.rglob("[a-z]*.py"):
    if path.stem not in ("kernel", "instructions") and path.parent.name not in ("service", "distributed"):
        importlib.import_module(".".join(["qareid.runtime", *path.relative_to(root).with_suffix("").parts]))
"""


def without(*modules):
    return f"import sys; sys.modules.update(dict.fromkeys({modules}))\n"


def test_the_runtime_imports_nothing_that_a_machine_may_lack():
    python(without("onnxruntime", "numba", "llvmlite", "resource", "pwd", "grp") + IMPORT_ALL)


def test_a_long_job_on_arm_needs_no_numba():
    code = """
import platform; platform.machine = lambda: "aarch64"
from qareid.runtime import Engine
from qareid.runtime.support.memory import peak_memory_mb
from qareid.runtime.synthetic import render_crowd
engine = Engine.load()
engine.backend.warm_up()
people = engine.encode(render_crowd(1))
print(engine.match(people, people).shape, peak_memory_mb())
"""
    assert python(without("numba", "llvmlite", "resource") + code) == "(3, 3) None\n"


@pytest.mark.parametrize(
    ("machine", "needed"), [("x86_64", True), ("AMD64", True), ("aarch64", False), ("arm64", False)]
)
def test_numba_is_required_only_on_x86(machine, needed):
    [numba] = [each for each in map(Requirement, PROJECT["dependencies"]) if each.name == "numba"]
    assert numba.marker.evaluate({"platform_machine": machine}) == needed


@pytest.mark.parametrize(("kind", "warns"), [("nfs4", True), ("cifs", True), ("fuse.sshfs", True), ("ext4", False)])
def test_a_gallery_on_a_network_share_is_warned_of(tmp_path, monkeypatch, caplog, kind, warns):
    (tmp_path / "mounts").write_text(f"a / nfs rw 0 0\nb {tmp_path}/the\\040disk {kind} rw 0 0\n")
    monkeypatch.setattr(disks, "MOUNTS", tmp_path / "mounts")
    Gallery(tmp_path / "the disk/gallery").close()
    assert ("network share" in caplog.text) == warns


def test_the_version_is_shown():
    assert python("from qareid.cli.main import main; main(['--version'])") == f"qareid {PROJECT['version']}\n"


def test_verify_says_that_it_passed():
    status, out, _ = call("verify")
    assert (status, out.splitlines()[-1]) == (0, "result: passed")
