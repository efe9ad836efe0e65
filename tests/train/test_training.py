import json
import os
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from scipy.io import savemat

from qareid.runtime.errors import FileError
from qareid.runtime.evaluation.datasets import load_dataset
from qareid.runtime.inference.images import Part
from qareid.runtime.synthetic import render_person
from qareid.train import checkpoint as checkpoints
from qareid.train.checkpoint import Checkpoint
from qareid.train.config import EDGE
from qareid.train.data.batches import PersonBatches
from qareid.train.data.masks import MaskFolder
from qareid.train.data.outfits import Outfit
from qareid.train.data.people import split_people
from qareid.train.fine_tuning import model_to_fine_tune
from qareid.train.losses import ranking_loss, threshold_loss
from qareid.train.model.network import QaReid

from helpers import QAREID, TINY, TINY_OPTIONS, qareid, refusal, save

LABELS = {"lip": [0, 5, 2, 13], "atr": [0, 4, 2, 11], "ccp": [0, 13, 19, 41]}  # by Part


def weights(path):
    return Checkpoint.read(path, "model", "training state").tensors


def test_training_learns_to_tell_people_apart(checkpoint, people_folder, tmp_path):
    qareid("train", people_folder, "--out", tmp_path, "--max-steps", 1, *TINY_OPTIONS)
    before, after = (
        qareid("evaluate", people_folder, "--checkpoint", path)["protocols"]["general"]
        for path in (tmp_path / "model.safetensors", checkpoint)
    )
    assert after["queries"] == 144
    assert after["mAP"] > before["mAP"] + 15
    assert QaReid.load(checkpoint).thresholds.false_match_rate == 0.03


def test_a_killed_run_resumes_to_the_same_weights(people_folder, tmp_path):
    def command(out):
        return ["train", people_folder, "--out", tmp_path / out, "--max-steps", "18", *TINY_OPTIONS]

    process = subprocess.Popen([*QAREID, *command("killed")], stderr=subprocess.DEVNULL)
    while not (tmp_path / "killed/state.safetensors").exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.kill(), process.wait()
    assert Checkpoint.read(tmp_path / "killed/state.safetensors", "training state").notes["step"] < 18
    qareid(*command("killed")), qareid(*command("whole"))
    torch.testing.assert_close(*(weights(tmp_path / out / "model.safetensors") for out in ("killed", "whole")))
    assert "batch_size was 16" in refusal(*command("killed"), "--set", "batch_size=8")


def test_two_processes_share_an_epoch(people_folder, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    options = ["train", people_folder, "--out", tmp_path, *TINY_OPTIONS, "--set=epochs=2", "--json"]
    local = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run([*launch, *local, *QAREID[1:], *options], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["steps"] == 2 * (104 // 32)
    assert QaReid.load(tmp_path / "model.safetensors").notes["validation"]["step"] == 6


def test_fine_tuning_starts_from_the_checkpoint(checkpoint, people_folder, tmp_path):
    qareid(
        "train", people_folder, "--from", checkpoint, "--out", tmp_path, "--max-steps", 1, "--set=learning_rate=1e-5"
    )
    name = "encoder.compress.0.weight"
    change = (weights(checkpoint)[name] - weights(tmp_path / "model.safetensors")[name]).abs().max()
    assert 0 < change < 1e-3


def test_one_command_runs_every_ablation(people_folder, tmp_path):
    rows = qareid(
        "ablate", people_folder, "--out", tmp_path, "--max-steps", 2, *TINY_OPTIONS, "--set=validation_share=0"
    )["rows"]
    assert [row["row"] for row in rows] == [1, 2, 3, 4, 5, 6, 7]
    assert len({row["protocols"]["general"]["mAP"] for row in rows}) > 4
    assert "no matcher" in refusal(
        "build", "--checkpoint", tmp_path / "row1/model.safetensors", "--out", tmp_path / "b"
    )


def masked_people(root, labels):
    images, masks = (root / "photos", root / "annotations/pixel-level")
    for person, shot in np.ndindex(6, 4):
        image, parts = render_person(person, 0, shot)
        path = masks / save(images / str(person) / f"{shot}.jpg", image).relative_to(images)
        path.parent.mkdir(parents=True, exist_ok=True)
        if labels == "ccp":
            savemat(path.with_suffix(".mat"), {"groundtruth": np.uint8(LABELS[labels])[parts]})
        else:
            mask = Image.fromarray(np.uint8(LABELS[labels])[parts])
            mask.putpalette(np.random.default_rng(0).bytes(768))  # as SCHP saves them
            mask.save(path.with_suffix(".png"))
    return images, masks


@pytest.mark.parametrize("labels", LABELS)
def test_label_maps_become_our_parts(tmp_path, labels):
    images, masks = masked_people(tmp_path, labels)
    assert np.array_equal(MaskFolder(images, masks, labels).parts(images / "2/1.jpg"), render_person(2, 0, 1)[1])


def test_users_masks_train_the_parser_and_the_model(tmp_path):
    images, masks = masked_people(tmp_path, "lip")
    own = [images, "--masks", masks, "--labels", "lip"]
    settings = [
        "--set=pretrained=false",
        "--set=parser_trunk=test_resnet",
        "--set=batch_size=8",
        "--set=learning_rate=0.01",
    ]
    parser = qareid("train-parser", *own, "--out", tmp_path / "parser", "--max-steps", 80, *settings)
    assert parser["test"]["clothes_iou"] > 0.5
    options = ["--parser", parser["checkpoint"], "--max-steps", 2, *TINY_OPTIONS]
    ours, theirs = (
        weights(tmp_path / qareid("train", *data, "--out", tmp_path / out, *options)["checkpoint"])
        for out, data in (("ours", [images]), ("theirs", own))
    )
    assert not torch.equal(ours["encoder.compress.0.weight"], theirs["encoder.compress.0.weight"])
    (masks / "3/1.png").unlink()
    assert "3/1.png" in refusal(
        "train", *own, "--out", tmp_path / "again", *options, "--set=validation_share=0", "--set=batch_size=24"
    )


def batches_of(people, unlabelled, config):
    neighbours = np.zeros((len(people), 0), int)
    return PersonBatches(people, unlabelled, lambda path: render_person(0, 0, 0)[1], neighbours, config, 0)


def test_batches_are_balanced_repeatable_and_keep_validation_people_out(people_folder):
    config = EDGE.override(TINY)
    people, validation = split_people(load_dataset(people_folder).training, config)
    assert not {album[0].person for album in people} & {sample.person for sample in validation}
    batches = batches_of(people, [], config)
    images, _, numbers, outfits = batches[7].values()
    assert images.shape == (16, 96, 48, 3)
    assert np.unique(numbers, return_counts=True)[1].tolist() == [4] * 4
    assert 0 < np.count_nonzero(outfits) < 16
    assert np.array_equal(images, batches[7]["images"]) and not np.array_equal(images, batches[8]["images"])


@pytest.mark.parametrize(("offered", "passing"), [(0, 0), (2, 2), (9, 3)])
def test_passers_by_are_strangers_to_everyone(people_folder, offered, passing):
    config = EDGE.override([*TINY, "passers_by=3"])
    people, others = split_people(load_dataset(people_folder).training, config)
    batch = batches_of(people, [sample.path for sample in others[:offered]], config)[7]
    assert {len(column) for column in batch.values()} == {16 + passing}
    assert len(set(batch["people"])) == 4 + passing and (batch["people"] < 0).sum() == passing


def test_passers_by_change_the_body_half_without_a_teacher(checkpoint, people_folder, tmp_path):
    for person in range(4):
        save(tmp_path / f"loose/{person}.png", render_person(60 + person, 0, 0)[0])
    options = ["--from", checkpoint, *TINY_OPTIONS, "--set=learns=body", "--max-steps", 2]
    alone, among = (
        weights(tmp_path / qareid("train", people_folder, *more, "--out", tmp_path / out, *options)["checkpoint"])
        for out, more in (("alone", []), ("among", ["--unlabelled", tmp_path / "loose"]))
    )
    assert not torch.equal(alone["encoder.compress.0.weight"], among["encoder.compress.0.weight"])


def test_only_the_threshold_loss_minds_a_site_where_everyone_scores_high():
    people = torch.arange(8) // 2
    same, elsewhere = people[:, None] == people, people >= 2
    even = 6.0 * same
    raised = even + 6.0 * (elsewhere[:, None] & elsewhere)
    assert ranking_loss(raised, same, same.float()) < 0.02
    assert threshold_loss(even, same, same.float()) < 0.02 < 0.3 < threshold_loss(raised, same, same.float())


def test_an_outfit_changes_clothes_and_spares_the_face():
    image, parts = render_person(1, 0, 0)
    face = (parts == Part.SKIN) & (np.arange(128)[:, None] < 30)
    changes = []
    for rng in map(np.random.default_rng, range(30)):
        difference = np.abs(
            Outfit.random(rng, [render_person(2, 0, 0)]).put_on(rng, image, parts)[0] - image.astype(int)
        )
        changes.append([np.median(difference[face]), difference[parts == Part.CLOTHES].mean()])
    assert np.max(changes, 0)[0] < 3 and np.median(changes, 0)[1] > 30


def test_bad_checkpoints_are_refused_with_the_cause(checkpoint, tmp_path, monkeypatch):
    def refused(cause):
        with pytest.raises(FileError, match=cause):
            QaReid.load(path)

    path, good = tmp_path / "model.safetensors", Checkpoint.read(checkpoint, "model")
    refused("no such file")
    for data in (checkpoint.read_bytes()[:-100], pickle.dumps({"weights": 1}), b""):
        path.write_bytes(data)
        refused("damaged, or not a qareid checkpoint")
    save_file({"weight": torch.zeros(1)}, path)
    refused("not a qareid checkpoint")
    Checkpoint("model", good.config, dict(list(good.tensors.items())[1:]), {}).write(path)
    refused("do not fit")
    Checkpoint("model", good.config, good.tensors | {"matcher.norm.bias": torch.tensor(torch.nan)}, {}).write(path)
    refused("not finite")
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT_VERSION", 99)
        good.write(path)
    refused("needs a newer qareid")


def test_a_head_keeps_its_rows_at_another_width(checkpoint):
    old, new = QaReid.load(checkpoint), model_to_fine_tune(checkpoint, EDGE, ["width=96"])
    before, after = (model.matcher.norm.running_mean.view(6, -1) for model in (old, new))
    assert torch.equal(after, before.repeat_interleave(2, 1))
