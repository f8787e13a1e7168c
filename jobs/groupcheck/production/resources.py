"""The memory, cores and GPUs that a step may use, and the Spark settings that ask for them."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from groupcheck.compute.masters import is_local_master
from groupcheck.config.sections import Section

Memory = Annotated[str, Field(pattern=r"^[1-9]\d*[mMgGtT][bB]?$")]


class Resources(Section):
    driver_memory: Memory | None = None
    executor_memory: Memory | None = None
    executor_cores: int | None = Field(None, ge=1)
    executors: int | None = Field(None, ge=1)
    gpus: int = Field(0, ge=0)  # for each executor
    gpu_discovery_script: str | None = None
    conf: dict[str, str | bool | int | float] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.executor_cores and self.executor_cores < self.gpus:
            raise ValueError(f"each GPU needs a core for its task. Set executorCores to {self.gpus} or more.")
        return self

    @property
    def asks_for_gpus(self) -> bool:
        return bool(self.gpus) or any(".resource.gpu.amount" in key and str(self.conf[key]) != "0" for key in self.conf)

    def over(self, base: "Resources") -> "Resources":
        merged = base.model_dump() | self.model_dump(exclude_unset=True) | {"conf": base.conf | self.conf}
        return Resources.model_validate(merged)

    def spark_conf(self, master: str, training: bool) -> dict[str, str]:
        standalone = master.startswith("spark://")
        cores = self.executor_cores or self.gpus or (1 if standalone and self.executors else None)
        conf: dict[str, object] = {
            "spark.driver.memory": self.driver_memory,
            "spark.executor.memory": self.executor_memory,
            "spark.executor.cores": cores,
            "spark.executor.instances": self.executors,
        }
        if standalone and self.executors and cores:  # a standalone cluster counts cores, not executors
            conf["spark.cores.max"] = self.executors * cores
        if self.gpus:
            holder = "driver" if is_local_master(master) else "executor"
            conf[f"spark.{holder}.resource.gpu.amount"] = self.gpus
            conf[f"spark.{holder}.resource.gpu.discoveryScript"] = self.gpu_discovery_script
            conf["spark.task.resource.gpu.amount"] = 1 if holder == "executor" else None
        conf |= self.conf
        if training:  # barrier mode needs all of its executors at once
            conf["spark.dynamicAllocation.enabled"] = False
        return {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in conf.items()
            if value is not None
        }
