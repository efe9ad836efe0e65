"""The process that `inference/backends/trial.py` starts. It takes a bundle on stdin, and a file for its report."""

import json
import pickle
import sys
from pathlib import Path

from qareid.runtime.errors import QaReidError
from qareid.runtime.inference.backends.choice import PLUGIN_MATCHER
from qareid.runtime.inference.backends.cuda import Gpu
from qareid.runtime.inference.engine import Engine
from qareid.runtime.inference.parity import check_parity, reference_outputs

if __name__ == "__main__":
    bundle, report = pickle.load(sys.stdin.buffer), Path(sys.argv[1])
    try:
        engine = Engine.on_gpu(bundle, Gpu(bundle.manifest.target), PLUGIN_MATCHER)
        report.write_text(json.dumps(check_parity(engine, reference_outputs(bundle))))
    except QaReidError as error:
        report.write_text(json.dumps({"error": str(error)}))
