"""What each TensorRT needs of the driver and the card, from NVIDIA's prerequisites. Without it they crash."""

from importlib import metadata

LIBRARIES = {"tensorrt": "tensorrt", "tensorrt-rtx": "tensorrt_rtx"}
FIRST_TENSORRT = (10, 3)
DRIVERS = {12: 535, 13: 580}  # the first for each CUDA
PACKAGED_FOR_CUDA_13 = ("11.2.", "11.3.", "11.4.")  # only their wheels on PyPI come for CUDA 12 too
FIRST_WITH_PLUGINS = (10, 9)  # those compiled ahead of time
JETSONS = (87, 110)  # Orin's and Thor's compute capabilities
JETSON_RECIPE = "follow docs/jetson.md for this JetPack"


def release(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))


def cuda_text(driver_cuda: int) -> str:
    """CUDA gives 12080 for 12.8."""
    return f"{driver_cuda // 1000}.{driver_cuda % 1000 // 10}"


def cuda_needed(target: str, version: str) -> int:
    """A wheel from PyPI has its CUDA in its name."""
    for cuda in sorted(DRIVERS, reverse=True):
        if any(metadata.distributions(name=f"{target}-cu{cuda}-bindings")):
            return cuda
    return 13 if version.startswith(PACKAGED_FOR_CUDA_13) else 12


def change_to_cuda_12(target: str) -> str:
    packages = " ".join(target + ending for ending in ("", "-cu13", "-cu13-bindings", "-cu13-libs"))
    return f"pip uninstall -y {packages} && pip install {target}-cu12"


def obstacle(target: str, version: str, driver_cuda: int, sm: int) -> tuple[str, str] | None:
    """Why this library cannot run on this card, and the remedy."""
    if target == "tensorrt" and release(version) < FIRST_TENSORRT:
        return f"TensorRT {version} is older than 10.3", "pip install --upgrade tensorrt, or JetPack 6.1 or later"
    if sm < 75:
        return f"the GPU has compute capability {sm / 10}, and TensorRT needs 7.5", "use --target cpu"
    if target == "tensorrt-rtx" and sm not in (80, 86, 89) and sm < 120:
        return f"TensorRT-RTX cannot run the model on compute capability {sm / 10}", "pip install '.[tensorrt]'"
    if sm in JETSONS and release(version) == (11, 5):
        return "TensorRT 11.5 does not support Jetsons", JETSON_RECIPE
    has, needs = driver_cuda // 1000, cuda_needed(target, version)
    if has < needs:
        cause = f"this {target} {version} is for CUDA {needs}, and the driver has CUDA {cuda_text(driver_cuda)}"
        if sm in JETSONS:
            return cause, JETSON_RECIPE
        upgrade = f"install NVIDIA driver {DRIVERS[needs]} or later"
        return cause, f"{upgrade}, or: {change_to_cuda_12(target)}" if has == 12 else upgrade
    return None


def plugin_obstacle(version: str, sm: int) -> str | None:
    if release(version) < FIRST_WITH_PLUGINS:
        return f"the plugin needs TensorRT 10.9, and this is {version}"
    return f"the plugin needs compute capability 8.0, and this GPU has {sm / 10}" if sm < 80 else None
