"""The config of a table or sequence network: its data, its layers and its training."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from groupcheck.config.sections import Section, parse_section, read_config
from groupcheck.config.training import TrainingSettings
from groupcheck.store import storage
from groupcheck.tabular.transform_spec import ColumnName, TransformSpec

Activation = Literal["tanh", "relu", "sigmoid", "softmax", "identity"]
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$")]
MAIN = "main"  # the name of the network in a config with a single "network"
RECURRENT = ("recurrent", "lstm", "gru")


class Layer(Section):
    type: str = "dense"
    size: int | None = Field(None, ge=1)  # the last layer defaults to the width of the target
    activation: Activation = "identity"
    dropout: float = Field(0.0, ge=0, lt=1)
    name: Name | None = None
    options: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _usual_activation(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        usual = "tanh" if values.get("type") in RECURRENT else "identity"
        return values | {"activation": str(values.get("activation") or usual).lower()}


class Input(Section):
    columns: list[ColumnName] | None = Field(None, min_length=1)  # by default, all columns except the targets
    dropout: float = Field(0.0, ge=0, lt=1)
    standardize: bool = False


class Network(Section):
    input: Input = Input()
    target: list[ColumnName] = Field(min_length=1)
    steps: int = Field(1, ge=1)
    output_steps: int = Field(1, ge=1)
    layers: list[Layer] = Field(min_length=1)
    loss: Literal["squaredError", "crossEntropy"] = "squaredError"
    loss_weight: float = Field(1.0, gt=0)

    @field_validator("target", mode="before")
    @classmethod
    def _one_or_several(cls, target: Any) -> Any:
        return [target] if isinstance(target, str | int) else target

    @model_validator(mode="after")
    def _check(self) -> Self:
        last = self.layers[-1]
        if self.output_steps > self.steps:
            raise ValueError(f"outputSteps is {self.output_steps}. Set it to at most steps, {self.steps}.")
        if self.steps > self.output_steps and all(layer.type == "dense" for layer in self.layers):
            raise ValueError("dense layers see one step at a time. Add a recurrent layer, or set steps to 1.")
        if any(layer.size is None for layer in self.layers[:-1]):
            raise ValueError('every layer but the last needs a "size".')
        if last.dropout:
            raise ValueError("the last layer gives the output, so it takes no dropout. Move that to an earlier one.")
        if self.loss == "crossEntropy" and (last.type in RECURRENT or last.activation not in ("softmax", "sigmoid")):
            raise ValueError("crossEntropy needs a dense last layer with the activation softmax or sigmoid.")
        return self


class Data(Section):
    path: str | None = Field(None, min_length=1)
    stream: str | None = None
    transform: TransformSpec = TransformSpec()
    lists: list[ColumnName] = Field(default_factory=list)
    decimal: Literal[".", ","] | None = None
    escape: Literal["\\"] | None = None
    validation_share: float = Field(0.1, ge=0, lt=1)
    test_share: float = Field(0.1, ge=0, lt=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.stream and (self.path or self.transform.entries()):
            raise ValueError("a stream gives numbers, so it takes no path and no transform. Remove one or the other.")
        if self.validation_share + self.test_share >= 1:
            raise ValueError("validationShare and testShare leave nothing to train on. Lower them.")
        return self


class TabularTraining(TrainingSettings):
    mode: Literal["training", "testing"] = "training"
    optimizer: Literal["adam", "sgd"] = "adam"
    momentum: float = Field(0.0, ge=0, lt=1)
    l2: float = Field(0.0, ge=0)
    epochs: int | None = Field(None, ge=1)
    max_iterations: int | None = Field(None, ge=1)
    check_every: int | None = Field(None, ge=1)
    patience: int | None = Field(5, ge=1)
    tolerance: float = Field(0.001, ge=0, lt=1)
    target_loss: float | None = Field(None, ge=0)
    log_every: int = Field(100, ge=1)
    micro_batches: int = Field(4, ge=1)

    @model_validator(mode="after")
    def _check_network_keys(self) -> Self:
        if self.momentum and self.optimizer != "sgd":
            raise ValueError('momentum is a setting of SGD. Set "optimizer" to "sgd", or remove it.')
        if self.mode == "testing" and not self.start_from:
            raise ValueError("testing measures a trained model. Name it in startFrom.")
        return self

    def bearing_on_weights(self) -> dict[str, Any]:
        tabular_keys = type(self).model_fields.keys() - TrainingSettings.model_fields.keys() - {"log_every"}
        return super().bearing_on_weights() | self.model_dump(include=tabular_keys)


class TabularConfig(Section):
    data: Data = Data()
    network: Network | None = None
    networks: dict[Name, Network] | None = Field(None, min_length=1)
    double_precision: bool = False
    training: TabularTraining = TabularTraining()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.network is None) == (self.networks is None):
            raise ValueError('give one "network", or several named ones in "networks".')
        if self.data.stream and (self.training.epochs or not self.training.max_iterations):
            raise ValueError("a stream has no end, and so no epochs. Set training.maxIterations instead.")
        return self

    @property
    def named(self) -> dict[str, Network]:
        """Return the networks by name, whether the config has one "network" or several "networks"."""
        return {MAIN: self.network} if self.network else self.networks or {}

    def key_of(self, name: str) -> str:
        """Return the config key of the network called `name`, for use in messages."""
        return "network" if self.network else f"networks.{name}"

    def columns_named(self) -> list[ColumnName]:
        of_networks = [column for own in self.named.values() for column in (*(own.input.columns or ()), *own.target)]
        return [*of_networks, *self.data.lists, *(column for _, column, _ in self.data.transform.entries())]


def is_tabular_config(values: Any) -> bool:
    return isinstance(values, dict) and bool(values.keys() & {"network", "networks"})


def load_tabular_config(path: str) -> TabularConfig:
    """Load the config at `path`, and make the paths in it absolute."""
    path = storage.absolute(path)
    config, folder = parse_section(TabularConfig, read_config(path), path), storage.parent(path)
    data = config.data.model_copy(update={"path": config.data.path and storage.absolute(config.data.path, folder)})
    return config.model_copy(update={"data": data, "training": config.training.located(folder)})
