from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from qareid.runtime.errors import QaReidError
from qareid.train.ablation import ROWS
from qareid.train.config import EDGE, PAPER
from qareid.train.losses import matching_loss, triplet_loss
from qareid.train.model.encoder import AttentionFusion, matching_cells, quality_weights
from qareid.train.model.layers import standardise
from qareid.train.model.matcher import Matcher, Side, bidirectional_maxima, either_score, maxima_within
from qareid.train.model.network import QaReid
from qareid.train.optimizers import learning_rate, make_optimizers, orthogonalise
from qareid.train.winograd import train_with_winograd

from helpers import TINY


def as_printed(fused, body):
    """Eq. 3, 4 and 5 for one pair of images, letter for letter."""
    quality = []
    for mask in body[:, 0]:
        share = torch.stack(
            [mask[i * 16 : i * 16 + 16, j * 16 : j * 16 + 16].sum() / 16**2 for i in range(24) for j in range(12)]
        )
        quality.append(share.exp() / share.exp().sum())
    first, second = (each.flatten(1).T for each in fused)
    sim1 = quality[0][:, None] * quality[1] * functional.cosine_similarity(first[:, None], second[None], dim=2)
    sim2 = sim1.exp() / sim1.exp().sum(0, keepdim=True) * sim1.exp() / sim1.exp().sum(1, keepdim=True)
    return sim1, sim2


def pooled(fused, body, bidirectional):
    cells, centre = matching_cells(fused, quality_weights(body, 1.0), bidirectional)
    query, gallery = (Side(cells[[n]], torch.ones(1).double(), centre[[n]], None) for n in (0, 1))
    return Matcher(PAPER).pooled(bidirectional_maxima(query.cells, gallery.cells), query, gallery)[0, 0]


def both_maxima(scores):
    return torch.stack([scores.amax(1), scores.amax(0)])


@pytest.fixture
def pair():
    torch.manual_seed(0)
    fused = torch.randn(2, 128, 24, 12).double() + 0.5 * torch.randn(128, 1, 1).double()
    return fused, (functional.interpolate(torch.rand(2, 1, 16, 8), (384, 192), mode="bilinear") > 0.6).double()


def test_the_stable_matcher_equals_equations_3_to_5(pair):
    printed = 288**2 * (288**2 * both_maxima(as_printed(*pair)[1]) - 1)
    assert (pooled(*pair, bidirectional=True) - printed).abs().max() < 1e-3 * printed.std()
    assert (pooled(*pair, bidirectional=False) - printed).abs().max() > 0.1 * printed.std()


def test_plain_qaconv_equals_equation_4(pair):
    printed = 2 * 288**2 * both_maxima(as_printed(*pair)[0])
    torch.testing.assert_close(pooled(*pair, bidirectional=False), printed, rtol=1e-6, atol=0)


@pytest.mark.parametrize(("bias", "omega"), [(50, 1), (-50, 0), (0, 0.25)])
def test_fusion_follows_equations_1_and_2(bias, omega):
    fusion, (rgb, parsing) = AttentionFusion(16).requires_grad_(False), torch.randn(2, 1, 16, 4, 2)
    for layer in (fusion.channel[-1], fusion.spatial):
        layer.weight.zero_(), layer.bias.fill_(bias)
    torch.testing.assert_close(fusion(rgb, parsing), rgb + parsing + omega * rgb + (1 - omega) * parsing)


def test_matching_loss_is_equation_6():
    logits, same = torch.randn(4, 4), torch.eye(4, dtype=torch.bool)
    chances = torch.where(same, logits.sigmoid(), 1 - logits.sigmoid())
    torch.testing.assert_close(matching_loss(logits, same), -chances.log().sum() / 4**2)


def test_triplet_loss_takes_the_hardest_pairs():
    vectors, people = torch.tensor([[1.0, 0], [0, 1], [-1, 0]]), torch.tensor([0, 0, 1])
    same = people[:, None] == people
    assert triplet_loss(vectors, same, same).item() == pytest.approx(0.3 / 3)


def test_a_batch_matches_itself_as_it_would_another():
    cells = torch.randn(5, 7, 8)
    torch.testing.assert_close(maxima_within(cells), bidirectional_maxima(cells, cells))


@pytest.mark.parametrize("shape", [(32, 288), (96, 48)])
@pytest.mark.parametrize(("kind", "slack"), [(torch.float32, 0.01), (torch.bfloat16, 0.1)])
def test_muon_keeps_directions_and_evens_out_their_lengths(shape, kind, slack):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    lengths = left.T @ orthogonalise((left * torch.logspace(0, -2, min(shape)) @ right).to(kind)).float() @ right.T
    assert lengths.diagonal().min() > 0.6 and lengths.diagonal().max() < 1.25
    assert (lengths - lengths.diagonal().diag()).abs().max() < slack


@pytest.mark.parametrize("size", [(10, 5), (24, 12), (1, 3)])
def test_winograd_gives_a_convolutions_outputs_and_gradients(size):
    plain = torch.nn.Sequential(
        *(torch.nn.Conv2d(*shape, padding=1, bias=False) for shape in ((64, 72, 3), (72, 64, 3, 2)))
    )
    train_with_winograd(quick := deepcopy(plain))
    maps = torch.randn(3, 64, *size, requires_grad=True)
    results = [
        (output := model(maps), *torch.autograd.grad(output.square().sum(), [maps, *model.parameters()]))
        for model in (plain, quick)
    ]
    assert all(0 < (ours - exact).norm() < 1e-4 * exact.norm() for exact, ours in zip(*results, strict=True))
    assert torch.equal(quick.eval()(maps), plain(maps))


def test_the_paper_preset_is_section_3_1():
    model = QaReid(PAPER).eval()
    encoding = model.encoder(torch.zeros(1, 384, 192, 3, dtype=torch.uint8))
    assert [each.shape for each in encoding.branches.values()] == [(1, 1024, 24, 12)] * 2
    assert [half.cells.shape for half in encoding.halves] == [(1, 288, 128)]
    assert [type(each) for each in make_optimizers(model, PAPER)] == [torch.optim.Adam]
    assert (PAPER.epochs, PAPER.batch_size, PAPER.quality_strength, PAPER.reclothe_rate) == (100, 32, 1, 0)
    rates = [learning_rate(PAPER, 0, 1, epoch) for epoch in (0, 39, 40, 80)]
    assert rates == pytest.approx([3.5e-4, 3.5e-4, 3.5e-5, 3.5e-6])


def test_the_parsing_branch_sees_only_hair_and_skin():
    encoder = QaReid(EDGE.override(TINY)).eval().encoder
    images, parts = torch.randint(256, (2, 96, 48, 3), dtype=torch.uint8), torch.ones(2, 96, 48)
    images[1, :32], parts[:, :32] = images[0, :32], 3
    maps = encoder(images, parts).branches
    torch.testing.assert_close(*maps["parsing"])
    assert not torch.allclose(*maps["rgb"])


def test_the_appearance_half_ignores_a_cameras_gain_and_cast():
    pixels = torch.randn(2, 3, 32, 16)
    other_camera = pixels * torch.tensor([0.8, 1.5, 1.1])[:, None, None] + torch.tensor([0.4, -1, 0])[:, None, None]
    torch.testing.assert_close(standardise(other_camera), standardise(pixels), atol=0.02, rtol=0)
    assert standardise(torch.ones(1, 3, 32, 16)).abs().max() < 1e-3


def test_an_outfit_that_differs_leaves_the_bodys_evidence():
    appearance, body = torch.tensor([20.0, -20, -300]), torch.tensor([9.0, 9, 9])
    exact = torch.logaddexp(appearance + EDGE.body_share * body, body - EDGE.change_cost)
    torch.testing.assert_close(either_score(appearance, body, EDGE), exact)
    assert exact[0] > 20 and exact[1:].tolist() == pytest.approx([9 - EDGE.change_cost] * 2)


def test_each_ablation_row_is_another_model():
    assert len({replace(PAPER, **changes) for _, changes in ROWS.values()}) == 7
    assert replace(PAPER, **ROWS[5][1]) == PAPER


@pytest.mark.parametrize(
    "setting", ["colour=red", "epochs=many", "height=100", "matching=other", "channels=7", "attention=2"]
)
def test_bad_settings_are_named(setting):
    with pytest.raises(QaReidError, match=setting.split("=")[0]):
        EDGE.override([setting])
