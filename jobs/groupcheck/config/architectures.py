"""The `model` section of a config: which group model to train, and its size."""

from typing import ClassVar, Literal

from pydantic import Field

from groupcheck.config.sections import Section

USUAL_COST = 1.5  # of a false merge, in missed joins


def at_cost(cut: float, false_merge_cost: float) -> float:
    """Move a cut that suits the usual cost of a false merge: its odds grow in proportion to the cost."""
    weighted = cut * false_merge_cost / USUAL_COST
    return round(weighted / (weighted + 1 - cut), 3)


class PairGnnConfig(Section):
    """The pretrained network, trained further if the labels are enough for that."""

    default_learning_rate: ClassVar[float] = 0.005

    name: Literal["pair-gnn"] = "pair-gnn"
    hidden: int = Field(32, ge=1)
    layers: int = Field(2, ge=1)
    dropout: float = Field(0.1, ge=0, lt=1)
    jitter: float = Field(0.25, ge=0)
    ensemble: int = Field(2, ge=1)  # only for models.pair_gnn
    false_merge_cost: float | None = Field(None, gt=0, allow_inf_nan=False)


class GcnConfig(Section):
    default_learning_rate: ClassVar[float] = 0.02

    name: Literal["gcn"] = "gcn"
    hidden: int = Field(5, ge=1)
    layers: int = Field(3, ge=1)


class GatLstmConfig(Section):
    default_learning_rate: ClassVar[float] = 0.001

    name: Literal["gat-lstm"] = "gat-lstm"
    hidden: int = Field(32, ge=2)
    layers: int = Field(3, ge=1)
    heads: int = Field(1, ge=1)
    dropout: float = Field(0.3, ge=0, lt=1)


class PretrainedConfig(Section):
    """The pretrained network, which labels and verdicts only correct. Any other leads here if the labels are few."""

    default_learning_rate: ClassVar[None] = None

    name: Literal["pretrained"] = "pretrained"
    false_merge_cost: float = Field(USUAL_COST, gt=0, allow_inf_nan=False)

    @classmethod
    def in_place_of(cls, model: "ModelConfig") -> "PretrainedConfig":
        return cls.model_validate({"falseMergeCost": getattr(model, "false_merge_cost", None) or USUAL_COST})

    @property
    def join_cut(self) -> float:
        return at_cost(USUAL_COST / (USUAL_COST + 1), self.false_merge_cost)

    @property
    def cut(self) -> float:
        """A false split counts as three missed joins, as it spoils what the matcher had right."""
        return at_cost(USUAL_COST / (USUAL_COST + 3), self.false_merge_cost)


class SelfTaughtConfig(Section):
    """In a config, this leads to the pretrained network. In a model file, it is models.self_taught."""

    default_learning_rate: ClassVar[None] = None

    name: Literal["self-taught"] = "self-taught"


ModelConfig = PairGnnConfig | GcnConfig | GatLstmConfig | PretrainedConfig | SelfTaughtConfig
