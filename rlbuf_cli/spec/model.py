"""The sections of a spec. An agent's, a sampler's and a view's settings come from the registry."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

OFF_POLICY_ONLY = {
    "buffer": ("capacity", "n_step", "view", "storage"),
    "train": ("warmup_steps", "updates_per_step", "update_every"),
}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class EnvSpec(Section):
    id: str = Field(description="A registered gymnasium env. `env: ID` is short for this.")
    kwargs: dict[str, Any] = Field({}, description="Arguments for `gymnasium.make`.")
    imports: list[str] = Field(
        [],
        alias="import",
        description="Files, modules or packages that register your env or parts.",
    )
    num_envs: int = Field(1, ge=1, le=65_536, description="Envs stepped side by side.")
    workers: int = Field(
        0, ge=0, le=1024, description="Subprocesses that share the envs; 0 steps them in this one."
    )
    normalize: bool | list[str] = Field(
        False, description="Standardise observations by running statistics: all, or these keys."
    )
    wrappers: list[dict[str, Any]] = Field(
        [], description="Wrappers, innermost first: `{kind: NAME, ...arguments}`."
    )
    action_bounds: list[float | list[float]] | None = Field(
        None, min_length=2, max_length=2, description="`[low, high]`, for a box that lacks bounds."
    )


class BufferSpec(Section):
    capacity: int = Field(1_000_000, ge=1, description="Rows kept; the oldest go first.")
    n_step: int = Field(1, ge=1, le=100_000, description="Steps summed before bootstrapping.")
    sampler: dict[str, Any] = Field({"kind": "uniform"}, description="How rows are chosen.")
    view: dict[str, Any] | None = Field(None, description="How rows are read, if not one by one.")
    storage: Literal["memory", "memmap"] = Field(
        "memory", description="memmap keeps the rows in a scratch file, on the run's disk."
    )


class TrainSpec(Section):
    steps: int = Field(100_000, ge=1, lt=2**53, description="Env steps, summed over all envs.")
    warmup_steps: int = Field(1000, ge=0, description="Steps of random actions before learning.")
    updates_per_step: float = Field(1.0, ge=0, le=1e6, description="Updates for each env step.")
    update_every: int = Field(1, ge=1, description="Save the updates up for this many steps.")
    checkpoint_every: int | None = Field(
        None,
        ge=0,
        description="Steps between checkpoints; 0 saves only at the end. Null goes by the clock.",
    )
    threads: int = Field(1, ge=1, le=1024, description="Threads for torch's own operations.")
    device: str = Field(
        "auto",
        description="cpu, cuda, cuda:N or mps. auto takes a GPU for images or layers over 256.",
    )
    backend: Literal["auto", "torch"] = Field(
        "auto", description="torch turns the compiled MLP and optimiser off."
    )


class EvalSpec(Section):
    episodes: int = Field(20, ge=1, le=10**7, description="Episodes in an evaluation.")
    every: int = Field(0, ge=0, description="Steps between evaluations; 0 only at the end.")
    metric: Literal["mean_return", "success_rate"] = Field(
        "mean_return", description="What makes a checkpoint the best."
    )
    max_steps: int | None = Field(
        None,
        ge=1,
        description="Cut episodes here. Null leaves it to the env's time limit, or else 30,000.",
    )


class LogSpec(Section):
    every: int = Field(1000, ge=1, description="Steps between lines of losses and speed.")
    info: list[str] = Field([], description="Keys of the env's info to log as an episode ends.")


class Spec(Section):
    name: str = Field("", description="Names the run directory. By default, the env and the agent.")
    seed: int = Field(0, ge=0, lt=2**63, description="All of the run's randomness comes from it.")
    env: EnvSpec
    agent: dict[str, Any]
    buffer: BufferSpec = Field(default_factory=lambda: BufferSpec.model_validate({}))
    train: TrainSpec = Field(default_factory=lambda: TrainSpec.model_validate({}))
    eval: EvalSpec = Field(default_factory=lambda: EvalSpec.model_validate({}))
    log: LogSpec = Field(default_factory=lambda: LogSpec.model_validate({}))

    @property
    def frames(self) -> int | None:
        view = self.buffer.view
        return int(view["frames"]) if view and view["kind"] == "frame_stack" else None

    @property
    def on_policy(self) -> bool:
        from ..registry import entries

        return bool(entries("agent")[self.agent["kind"]].factory.on_policy)

    def to_dict(self) -> dict[str, Any]:
        """Every setting that applies to this run, defaults included."""
        data = self.model_dump(by_alias=True)
        if self.on_policy:
            for section, names in OFF_POLICY_ONLY.items():
                data[section] = {k: v for k, v in data[section].items() if k not in names}
        return data


def settings_of(choice: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in choice.items() if name != "kind"}
