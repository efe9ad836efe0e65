"""Turns the machine's answers into findings, each with its remedy."""

import platform
import re
import shutil
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import TypedDict

from qareid.runtime.doctor.probes import Answer, ask
from qareid.runtime.inference.backends.cpu import IS_X86
from qareid.runtime.inference.backends.requirements import (
    DRIVERS,
    JETSON_RECIPE,
    LIBRARIES,
    cuda_text,
    obstacle,
    plugin_obstacle,
)
from qareid.runtime.support.cores import CORES

JETSON_RELEASE = Path("/etc/nv_tegra_release")
DRIVER_RELEASE = Path("/sys/module/nvidia/version")
TOOLKIT = Path("/usr/local/cuda")
EXTRAS = {"tensorrt": "tensorrt", "tensorrt-rtx": "rtx"}
CUDA_ERRORS = {  # CUresult
    34: ("only a stub of the driver's library is loaded", "take CUDA's stubs folder out of LD_LIBRARY_PATH"),
    100: ("the driver sees no GPU", "unset CUDA_VISIBLE_DEVICES; in a container, docker run --gpus all"),
    803: ("the driver's library and its kernel module differ", "sudo reboot"),
}


class Check(TypedDict):
    name: str
    ok: bool
    found: str
    remedy: str | None


class Diagnosis(TypedDict):
    machine: str
    targets: list[str]  # that can run here
    checks: list[Check]


def passed(name: str, found: str) -> Check:
    return {"name": name, "ok": True, "found": found, "remedy": None}


def failed(name: str, found: str, remedy: str | None) -> Check:
    return {"name": name, "ok": False, "found": found, "remedy": remedy}


def diagnose() -> Diagnosis:
    jetson = jetson_release()
    driver, cpu = ask("driver"), check_onnx_runtime()
    targets = [check_target(target, driver, jetson) for target in LIBRARIES if not jetson or target == "tensorrt"]
    checks = [cpu, check_instruction_sets(), check_driver(driver, jetson), check_toolkit(), check_pycuda(driver)]
    checks += [*targets, check_builder(), *check_plugin(targets[0], driver), check_export()]
    system = [f"qareid {metadata.version('qareid')}", f"Python {platform.python_version()}", platform.system()]
    hardware = [platform.machine(), f"{CORES} cores", *([f"Jetson Linux {jetson}"] if jetson else [])]
    usable = [check["name"] for check in (cpu, *targets) if check["ok"]]
    return {"machine": ", ".join(system + hardware), "targets": usable, "checks": checks}


def jetson_release() -> str | None:
    text = JETSON_RELEASE.read_text(errors="replace") if JETSON_RELEASE.exists() else ""
    return ".".join(found.groups()) if (found := re.search(r"R(\d+) .*?REVISION: ([\d.]+)", text)) else None


def check_onnx_runtime() -> Check:
    answer = ask("module", "onnxruntime")
    if "error" in answer:
        return failed("cpu", f"ONNX Runtime does not load: {answer['error']}", "pip install --upgrade onnxruntime")
    return passed("cpu", f"ONNX Runtime {answer['version']}")


def check_instruction_sets() -> Check:
    name, slower = "instruction sets", "so ONNX Runtime matches in place of the quicker fused kernel"
    if not IS_X86:
        return failed(name, f"the CPU is no x86, {slower}", None)
    answer = ask("instruction_sets")
    if "error" in answer:
        return failed(name, f"numba does not load: {answer['error']}", "pip install --upgrade numba")
    if not answer["names"]:
        return failed(name, f"no AVX2, {slower}", "in a virtual machine, set the CPU type to host")
    return passed(name, f"{', '.join(answer['names'])}; the fused kernel uses the first")


def check_driver(driver: Answer, jetson: str | None) -> Check:
    if "error" in driver:
        install = f"with an NVIDIA GPU, install driver {DRIVERS[13]} or later: on Ubuntu, sudo ubuntu-drivers install"
        remedy = "sudo apt install nvidia-jetpack" if jetson else f"{install}; in a container, docker run --gpus all"
        return failed("driver", "no NVIDIA driver's library loads", remedy)
    if status := driver.get("status"):
        return failed("driver", *CUDA_ERRORS.get(status, (f"CUDA fails to start, with error {status}", "nvidia-smi")))
    release = [DRIVER_RELEASE.read_text().strip()] if DRIVER_RELEASE.exists() else []
    card = f"{driver['gpu']} of compute capability {driver['sm'] / 10}"
    return passed("driver", ", ".join([*release, f"for CUDA {cuda_text(driver['cuda'])}", card]))


def check_toolkit() -> Check:
    name = "CUDA toolkit"
    if compiler := shutil.which("nvcc"):
        return passed(name, compiler)
    if find_spec("pycuda"):
        return passed(name, "nvcc is not needed, now that pycuda is built")
    if (TOOLKIT / "bin/nvcc").exists():
        return failed(name, "installing pycuda needs nvcc on the path", f"export PATH={TOOLKIT}/bin:$PATH")
    return failed(name, "installing pycuda needs nvcc", "from NVIDIA's repository: sudo apt install cuda-toolkit")


def check_pycuda(driver: Answer) -> Check:
    if not find_spec("pycuda"):
        return failed("pycuda", "not installed", "pip install pycuda")
    if error := ask("module", "pycuda.driver").get("error"):
        rebuild = "pip install --force-reinstall --no-cache-dir --no-deps pycuda"
        return failed("pycuda", error, "mend the driver first" if "error" in driver else rebuild)
    return passed("pycuda", "installed")


def check_target(target: str, driver: Answer, jetson: str | None) -> Check:
    install = JETSON_RECIPE if jetson else f"pip install '.[{EXTRAS[target]}]'"
    if not find_spec(LIBRARIES[target]):
        is_cuda_12 = driver.get("cuda", 0) // 1000 == 12 and not jetson
        return failed(target, "not installed", f"pip install '.[jetson]' {target}-cu12" if is_cuda_12 else install)
    answer = ask("target", target)
    if "error" not in answer:
        return passed(target, f"{answer['version']} starts on {answer['gpu']}")
    library = ask("module", LIBRARIES[target])
    if "error" in library:
        return failed(target, library["error"], f"pip uninstall -y {target} && {install}")
    if "sm" in driver and (found := obstacle(target, library["version"], driver["cuda"], driver["sm"])):
        return failed(target, *found)
    remedy = answer.get("remedy", "mend the driver and pycuda first")
    return failed(target, f"{library['version']} is installed, but cannot start: {answer['error']}", remedy)


def check_plugin(tensorrt: Check, driver: Answer) -> list[Check]:
    if not tensorrt["ok"] or "sm" not in driver:
        return []
    if cause := plugin_obstacle(ask("module", "tensorrt")["version"], driver["sm"]):
        return [failed("plugin", f"{cause}, so standard operators match", None)]
    return [passed("plugin", "can be built")]


def check_packages(name: str, modules: list[str], extra: str) -> Check:
    if missing := [module for module in modules if not find_spec(module)]:
        return failed(name, f"needs {', '.join(missing)}", f"pip install '.[{extra}]'")
    return passed(name, "installed")


def check_builder() -> Check:
    return check_packages("build --bundle", ["onnx", "polygraphy"], "jetson")


def check_export() -> Check:
    return check_packages("build --checkpoint", ["torch", "timm", "onnxscript", "onnxsim"], "export")
