"""Checks the plugin's engine in a process of its own: after a kernel faults, CUDA fails in that process for good."""

import json
import pickle
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from qareid.runtime.errors import QaReidError
from qareid.runtime.inference.bundle import Bundle

COMMAND = [sys.executable, "-m", "qareid.runtime.plugin_trial"]
LONGEST_SECONDS = 300


def plugin_parity(bundle: Bundle) -> dict[str, float]:
    """The plugin's figures against PyTorch. Raises `QaReidError` however it fails."""
    with TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        try:
            trial = subprocess.run(
                [*COMMAND, report], input=pickle.dumps(bundle), capture_output=True, timeout=LONGEST_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise QaReidError(f"its check had not ended after {LONGEST_SECONDS} seconds") from None
        if not report.exists():
            last_words = trial.stderr.decode(errors="replace").splitlines()[-1:]
            raise QaReidError(": ".join([f"its check ended with exit status {trial.returncode}", *last_words]))
        outcome = json.loads(report.read_text())
    if "error" in outcome:
        raise QaReidError(outcome["error"])
    return outcome
