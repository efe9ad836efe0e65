"""Ray is started only inside new namespaces, whose network has nothing but loopback."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from qareid.runtime.synthetic import render_camera_folder

from helpers import QAREID, pause, qareid, refusal, save_clip, walk

NAMESPACES = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
ISOLATED = [*NAMESPACES, "sh", "-c", 'ip link set lo up && "$@"; exit', "sh"]
LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.fixture
def isolated(tmp_path):
    if not all(map(shutil.which, ("unshare", "ip", "strace"))):
        pytest.skip("needs unshare, ip and strace")
    if (trial := subprocess.run([*ISOLATED, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"cannot make a network namespace with only loopback: {trial.stderr.strip()}")

    def run(*command):
        # Ray keeps its token in HOME, and its workers would give way to everything else on a busy machine.
        environment = os.environ | {"HOME": str(tmp_path), "RAY_worker_niceness": "0"}
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True, "timeout": 600}
        done = subprocess.run([*ISOLATED, *map(str, command)], **options)
        assert done.returncode == 0, done.stderr

    return run


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Crops, and two cameras' clips, with a walk that crosses from one clip to the next."""
    folder = tmp_path_factory.mktemp("archive")
    render_camera_folder(folder, people=3)
    for camera, people in {"door": (3, 4, 5), "yard": (5, 6, 3)}.items():
        frames = [frame for person in people for frame in (*walk(person, 25), *pause(25))]
        save_clip(folder / camera / "20250604_090000.avi", frames[:110])
        save_clip(folder / camera / "20250604_090011.avi", frames[110:])
    return folder


def test_local_equals_one_machine_and_keeps_to_loopback(isolated, archive, detector, tmp_path):
    command = ["run", archive, "--detector", detector, "--gallery"]
    assert qareid(*command, tmp_path / "alone")["visits"] == 18 + 6
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=bind,connect,sendto,sendmmsg", "-o", "trace"]
    isolated(*trace, *QAREID, *command, "shared", "--ray", "local")
    assert (tmp_path / "shared/sightings.csv").read_text() == (tmp_path / "alone/sightings.csv").read_text()
    calls = (tmp_path / "trace").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls))
    assert addresses and addresses <= LOOPBACK and "htons(53)" not in calls


def test_losses_stops_and_workers_that_lack_things(isolated, archive, detector):
    isolated(sys.executable, Path(__file__).parents[1] / "ray_scenarios.py", archive, detector)


def test_what_ray_cannot_do_is_refused_before_it_starts(cameras, tmp_path, monkeypatch):
    monkeypatch.delattr("ray.init")
    command = ["run", cameras, "--gallery", tmp_path / "gallery", "--ray"]
    assert "reads an archive once" in refusal(*command, "local", "--watch")
    for address in ("", "Local", "ray://127.0.0.1:10001", "127.0.0.1:port"):
        assert "takes local, auto, or the HOST:PORT" in refusal(*command, address)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        assert "no Ray cluster answers" in refusal(*command, f"127.0.0.1:{unheard.getsockname()[1]}")
