"""What the model is, and how it is trained. The defaults are the paper's."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self, get_args

from qareid.runtime.errors import QaReidError

CELL_SIZE = 16  # pixels per side of a feature cell
LATER_SETTINGS = ("changed_dims", "appearance_width", "body_share", "change_cost")  # than format 1


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The settings that decide what the model computes."""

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
    vector_weight: float = 0.0  # of the embeddings' cosine in a score

    changed_dims: int = 0  # of the `changed` score's own embedding. 0: one score, as in the paper.
    appearance_width: int = 512
    body_share: float = 0.3  # of the `changed` score that counts beside a matching outfit
    change_cost: float = 4.0  # taken from the `changed` score where it stands in for an outfit that differs

    @property
    def cells(self) -> int:
        return (self.height // CELL_SIZE) * (self.width // CELL_SIZE)

    def architecture(self) -> dict[str, Any]:
        """These settings alone. Later ones count only if set, so that older models keep their fingerprints."""
        unset = [name for name in LATER_SETTINGS if getattr(self, name) == getattr(Architecture, name)]
        return {field.name: getattr(self, field.name) for field in fields(Architecture) if field.name not in unset}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings that decide how it learns."""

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
    threshold_weight: float = 0.0
    erase_rate: float = 0.5
    reclothe_rate: float = 0.0
    reclothe_ramp: int = 0  # steps over which that rate rises: people are learnt sooner in their own clothes
    changed_weight: float = 1.0  # in the losses, of a match across a painted change of clothes
    degrade_rate: float = 0.0
    site_rate: float = 0.0  # of a batch's pictures, which share one made-up site
    passers_by: int = 0  # unlabelled pictures that join each batch of the body half, as strangers to everyone
    validation_share: float = 0.1
    validate_every: int = 5  # epochs
    seed: int = 0

    learns: Literal["both", "appearance", "body"] = "both"  # which half of a model with two scores
    taught: Literal["appearance", "body"] = "appearance"  # and which half a teacher teaches
    lessons_per_image: float = 3.0  # altered pictures that the teacher labels
    unlabelled_share: float = 0.35  # of those
    teacher_weight: float = 8.0


@dataclass(frozen=True, kw_only=True)
class Config(Recipe, Architecture):
    """Both, as a checkpoint stores them and `--set` names them."""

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
        if self.learns == "appearance" and not self.changed_dims:
            raise QaReidError("only a model with two scores has an appearance to learn; set changed_dims")

    def override(self, settings: list[str]) -> Self:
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

    def with_architecture_of(self, other: Architecture) -> Self:
        return replace(self, **{field.name: getattr(other, field.name) for field in fields(Architecture)})


PAPER = Config()
EDGE = Config(
    height=160,
    width=64,
    rgb_trunk="resnet18.tv_in1k",
    parsing_trunk="resnet18.tv_in1k",
    parsing_stage=2,
    fusion_width=256,
    channels=64,
    vector_dims=128,
    quality_strength=0.0,
    vector_weight=10.0,
    changed_dims=64,
    body_share=0.05,
    change_cost=5.0,
    frozen_convolutions=5,
    epochs=18,
    batch_size=64,
    lookalikes=4,
    optimizer="muon",
    schedule="linear",
    learning_rate=1.5e-3,
    weight_decay=0.1,
    ranking_weight=1.0,
    threshold_weight=1.0,
    erase_rate=0.2,
    reclothe_rate=0.75,
    reclothe_ramp=1200,
    degrade_rate=0.2,
    site_rate=0.15,
    passers_by=8,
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
