"""The `model` section of a config: which group model to train, and its size."""

from typing import ClassVar, Literal

from pydantic import Field

from groupcheck.config.sections import Section


class PairGnnConfig(Section):
    default_learning_rate: ClassVar[float] = 0.005

    name: Literal["pair-gnn"] = "pair-gnn"
    hidden: int = Field(32, ge=1)
    layers: int = Field(2, ge=1)
    dropout: float = Field(0.1, ge=0, lt=1)
    jitter: float = Field(0.25, ge=0)
    ensemble: int = Field(2, ge=1)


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
    """The network that needs no labels. It takes the place of any other if the labels are too few."""

    default_learning_rate: ClassVar[None] = None

    name: Literal["pretrained"] = "pretrained"
    false_merge_cost: float = Field(1.5, gt=0, allow_inf_nan=False)  # in missed joins

    @property
    def join_cut(self) -> float:
        return round(self.false_merge_cost / (self.false_merge_cost + 1), 3)

    @property
    def cut(self) -> float:
        """A false split counts as four missed joins, as it spoils what the matcher had right."""
        return round(self.false_merge_cost / (self.false_merge_cost + 4), 3)


class SelfTaughtConfig(Section):
    """In a config, this leads to the pretrained network. In a model file, it is models.self_taught."""

    default_learning_rate: ClassVar[None] = None

    name: Literal["self-taught"] = "self-taught"


ModelConfig = PairGnnConfig | GcnConfig | GatLstmConfig | PretrainedConfig | SelfTaughtConfig
