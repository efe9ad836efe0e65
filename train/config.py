"""The one configuration: what the model is, and how it is trained. Its defaults are the paper's."""

from dataclasses import dataclass, fields, replace
from itertools import takewhile
from typing import Any, Literal, get_args

from qareid.runtime.errors import QaReidError

CELL_SIZE = 16  # pixels per side of a feature cell


@dataclass(frozen=True)
class Config:
    height: int = 384
    width: int = 192
    rgb_trunk: str = "resnet50.tv_in1k"
    rgb_stage: int = 3
    parsing_trunk: str = "resnet50.tv_in1k"  # empty: no parsing branch
    parsing_stage: int = 3
    parser_trunk: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    fusion_width: int = 1024
    attention: bool = True
    channels: int = 128
    vector_dims: int = 256
    matching: Literal["bidirectional", "qaconv", "vector"] = "bidirectional"
    quality_strength: float = 1.0
    head_width: int = 32
    vector_weight: float = 0.0  # of the global vectors' cosine in the score

    pretrained: bool = True
    frozen_convolutions: int = 0  # at the start of each trunk
    epochs: int = 100
    batch_size: int = 32  # per process
    images_per_person: int = 4
    lookalikes: int = 1  # people are drawn in groups of this many who resemble each other
    optimizer: Literal["adam", "muon"] = "adam"
    schedule: Literal["steps", "linear"] = "steps"
    learning_rate: float = 3.5e-4
    weight_decay: float = 5e-4
    ranking_weight: float = 0.0
    erase_rate: float = 0.5
    reclothe_rate: float = 0.0
    reclothe_ramp: int = (
        0  # steps over which that rate rises from nothing: people are learnt sooner in their own clothes
    )
    changed_weight: float = 1.0  # in the losses, of a match across a painted change of clothes
    degrade_rate: float = 0.0
    site_rate: float = 0.0  # of a batch's pictures, which share one made-up site
    validation_share: float = 0.1
    validate_every: int = 5  # epochs
    seed: int = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            choices = get_args(field.type)
            if choices and getattr(self, field.name) not in choices:
                raise QaReidError(f"{field.name} must be one of {', '.join(choices)}")
        if self.height % CELL_SIZE or self.width % CELL_SIZE or self.height < 4 * CELL_SIZE or self.width <= 0:
            raise QaReidError(f"height and width must be multiples of {CELL_SIZE}, and height {4 * CELL_SIZE} or more")
        if self.channels % 4 or not 4 <= self.channels <= 1024:
            raise QaReidError("channels must be a multiple of 4, up to 1024")
        if not 2 <= self.images_per_person <= self.batch_size // 2:
            raise QaReidError("a batch must hold two people or more, with two images or more of each")

    @property
    def cells(self) -> int:
        return (self.height // CELL_SIZE) * (self.width // CELL_SIZE)

    def architecture(self) -> dict[str, Any]:
        """The settings that decide what the model computes: those before `pretrained`."""
        return dict(takewhile(lambda setting: setting[0] != "pretrained", vars(self).items()))

    def override(self, settings: list[str]) -> Config:
        """A copy with `name=value` settings applied."""
        changes: dict[str, Any] = {}
        for name, _, text in (setting.partition("=") for setting in settings):
            if name not in vars(self):
                raise QaReidError(f"no setting is named '{name}'; there are {', '.join(vars(self))}")
            kind = type(getattr(self, name))
            try:
                changes[name] = {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
            except KeyError, ValueError:
                raise QaReidError(f"{name} takes a value of type {kind.__name__}, not '{text}'") from None
        return replace(self, **changes)


PAPER = Config()
EDGE = Config(
    height=160,
    width=80,
    rgb_trunk="resnet18.tv_in1k",
    parsing_trunk="resnet18.tv_in1k",
    parsing_stage=2,
    fusion_width=256,
    channels=64,
    vector_dims=128,
    quality_strength=0.0,
    vector_weight=10.0,
    frozen_convolutions=5,
    epochs=18,
    batch_size=48,
    lookalikes=4,
    optimizer="muon",
    schedule="linear",
    learning_rate=1.2e-3,
    weight_decay=0.1,
    ranking_weight=1.0,
    erase_rate=0.25,
    reclothe_rate=0.6,
    reclothe_ramp=1200,
    degrade_rate=0.2,
    site_rate=0.2,
    validate_every=3,
)
PRESETS = {"paper": PAPER, "edge": EDGE}
PARSER_RECIPE = Config(
    height=128,
    width=64,
    optimizer="muon",
    schedule="linear",
    learning_rate=2e-3,
    weight_decay=0.05,
    erase_rate=0.0,
    reclothe_rate=0.3,
    degrade_rate=0.7,
    validate_every=10,
)
