"""The model files of release 0.3.0, which are in format 1, straight from the repository's history."""

import numpy as np
import pytest
import torch

from qareid.runtime import Engine, FileError
from qareid.runtime.inference.bundle import Bundle
from qareid.runtime.inference.parity import Outputs, compare, reference_outputs
from qareid.train.config import EDGE
from qareid.train.fine_tuning import model_to_fine_tune
from qareid.train.model.network import QaReid

from helpers import qareid


def test_a_checkpoint_scores_as_it_did_and_keeps_its_fingerprint(released):
    model, bundle = QaReid.load(released / "model.safetensors"), Bundle.open(released / "bundle")
    then = reference_outputs(bundle)
    assert compare(Outputs.of(model.engine(), then.images), then)["score_p95"] < 1e-3
    assert model.fingerprint() == bundle.manifest.weights


def test_a_bundle_scores_as_it_did_and_gives_its_one_score_for_both(released):
    recorded = Bundle.open(released / "bundle").manifest.parity["graphs"]
    assert qareid("verify", "--bundle", released / "bundle")["parity"] == pytest.approx(recorded, rel=0.25)
    engine = Engine.load(released / "bundle")
    people = engine.encode(list(reference_outputs(Bundle.open(released / "bundle")).images))
    assert np.array_equal(engine.match(people, people), engine.match(people, people, "changed"))


def test_a_checkpoint_can_be_given_a_second_score(released):
    path = released / "model.safetensors"
    before, after = QaReid.load(path).encoder, model_to_fine_tune(path, EDGE, ["width=64", "changed_dims=64"]).encoder
    torch.testing.assert_close(after.appearance.branch.trunk.state_dict(), before.branches["rgb"].trunk.state_dict())
    assert torch.equal(after.to_vector[0].weight, before.to_vector[0].weight[:64])
    with pytest.raises(FileError, match="do not fit"):
        model_to_fine_tune(path, EDGE, ["rgb_stage=2"])


def test_a_checkpoint_builds_in_int8_from_its_own_ranges(released, tmp_path):
    built = qareid("build", "--checkpoint", released / "model.safetensors", "--target", "cpu", "--out", tmp_path)
    assert (built["precision"], built["fingerprint"]) == ("int8", Bundle.open(released / "bundle").manifest.fingerprint)
