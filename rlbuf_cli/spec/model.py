"""The sections of a spec. An agent's, a sampler's and a view's settings come from the registry."""

import os
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

OFF_POLICY_ONLY = {
    "buffer": ("capacity", "n_step", "view", "storage"),
    "train": ("warmup_steps", "updates_per_step", "update_every"),
}
ENV_ONLY = ("steps", *OFF_POLICY_ONLY["train"])
_BUFFER_ENDS = (".npz", os.path.join(os.sep, "data", "metadata.json"))  # the second is Minari's


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class EnvSpec(Section):
    id: str = Field("", description="A registered gymnasium env. `env: ID` is short for this.")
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


class DataSpec(Section):
    path: str = Field(
        description="A saved buffer (.npz or Minari), a log, or `synthetic` for a generated log."
    )
    map: dict[str, str] = Field({}, description="For another library's .npz: `{role: array}`.")
    columns: dict[Literal["user", "item", "rating", "time", "click"], int | str | None] = Field(
        {}, description="The column for each role, by name or by position from 1."
    )
    separator: str | None = Field(None, description="What separates cells, if not detected.")
    header: bool | None = Field(None, description="Whether there is a header, if not detected.")
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark, if not detected."
    )
    date_format: str | None = Field(None, description="A strftime pattern, if not detected.")
    duplicates: Literal["drop", "keep"] = Field("drop", description="Rows that repeat exactly.")
    prepare: list[str] = Field(
        [], description="Your own registered steps, run on the log in order."
    )
    positive: str | dict[str, float] | None = Field(
        None,
        description="Wanted rows: `all`, a column above 0, or `{column: least}`. Null: clicks.",
    )
    reward: dict[str, float] | None = Field(
        None, description="`{column: weight}`. Null: the scaled rating, or the click, or 1."
    )
    split: Literal["users", "time", "none"] = Field("users", description="How rows are held out.")
    seed: int | None = Field(
        None, ge=0, lt=2**63, description="Chooses the held-out users. Null is the run's seed."
    )
    held_out: float = Field(
        0.1, gt=0, lt=0.5, description="The share for validation, and as much again for testing."
    )
    min_history: int = Field(1, ge=1, description="Users with fewer rows are left out.")
    frame_size: int = Field(10, ge=1, le=1000, description="Items in a frame.")
    max_history: int | None = Field(
        None, ge=1, le=100_000, description="Items that the agent sees, if not one frame."
    )
    embeddings: str | None = Field(None, description="A file of item vectors. Null fits them.")
    embedding_size: int = Field(64, ge=2, le=4096, description="The size of fitted embeddings.")
    cache: bool | str = Field(
        True, description="A folder for prepared logs; true is ~/.cache/rlbuf, and false none."
    )

    @field_validator("cache", mode="before")
    @classmethod
    def _read_switch(cls, value: Any) -> Any:
        words = {"yes": True, "on": True, "no": False, "off": False}
        return False if value is None else words.get(str(value).lower(), value)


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
    updates: int = Field(2000, ge=1, lt=2**53, description="Updates, when training from a file.")
    warmup_steps: int = Field(1000, ge=0, description="Steps of random actions before learning.")
    updates_per_step: float = Field(1.0, ge=0, le=1e6, description="Updates for each env step.")
    update_every: int = Field(1, ge=1, description="Save the updates up for this many steps.")
    checkpoint_every: int | None = Field(
        None,
        ge=0,
        description="Steps between checkpoints; 0 saves only at the end. Null goes by the clock.",
    )
    init_from: str | None = Field(None, description="A checkpoint whose weights start this run.")
    threads: int = Field(
        1, ge=1, le=1024, description="Threads for torch's own operations, such as convolutions."
    )
    device: str = Field(
        "auto",
        description="cpu, cuda, cuda:N or mps. auto takes a GPU for images or layers over 256.",
    )
    backend: Literal["auto", "compiled", "torch"] = Field(
        "auto", description="auto compiles updates where it can; compiled refuses where it cannot."
    )


class EvalEnvSpec(Section):
    kwargs: dict[str, Any] = Field({}, description="Arguments that replace those in env.kwargs.")
    wrappers: list[dict[str, Any]] | None = Field(
        None, description="All of its wrappers. Null is env.wrappers, less known aids to training."
    )


class EvalSpec(Section):
    episodes: int = Field(20, ge=1, le=10**7, description="Episodes in an evaluation.")
    every: int = Field(0, ge=0, description="Steps between evaluations; 0 only at the end.")
    metric: Literal["mean_return", "success_rate", "hit_rate", "ndcg"] = Field(
        "mean_return",
        description="What makes a checkpoint the best. On a log, hit_rate by default.",
    )
    max_steps: int | None = Field(
        None,
        ge=1,
        description="Cut episodes here. Null leaves it to the env's time limit, or else 30,000.",
    )
    k: int = Field(10, ge=1, le=1000, description="On a log: the length of a recommended list.")
    max_cases: int | None = Field(
        None, ge=1, description="On a log: score a sample. Null is 2e9 over the catalogue's size."
    )
    env: EvalEnvSpec | None = Field(
        None, description="How evaluation's env differs: `{kwargs, wrappers}`."
    )


class LogSpec(Section):
    every: int = Field(1000, ge=1, description="Steps between lines of losses and speed.")
    info: list[str] = Field([], description="Keys of the env's info to log as an episode ends.")
    tensorboard: bool = Field(False, description="Also write the metrics for TensorBoard.")


class ClusterSpec(Section):
    collectors: int | None = Field(
        None, ge=1, description="With --cluster: at most this many. Null is one a worker thread."
    )
    block_steps: int = Field(
        100, ge=1, description="Steps of each env in a block. PPO divides its rollout instead."
    )
    max_lag: int = Field(
        1, ge=1, description="Rounds of blocks that may pass between a block's order and its use."
    )


class SweepSpec(Section):
    ranges: dict[str, Any] = Field(
        {}, description="For each setting to tune: a list of choices, or `{low, high, log}`."
    )
    trials: int = Field(30, ge=1, le=100_000, description="Runs to try.")
    seeds: int = Field(5, ge=1, le=10_000, description="Fresh seeds that confirm the winner.")
    prune: bool = Field(True, description="Stop a trial that falls below the others' median.")


class Spec(Section):
    name: str = Field("", description="Names the run directory. By default, the env and the agent.")
    seed: int = Field(0, ge=0, lt=2**63, description="All of the run's randomness comes from it.")
    env: EnvSpec = Field(default_factory=lambda: EnvSpec.model_validate({}))
    data: DataSpec | None = None
    agent: dict[str, Any]
    buffer: BufferSpec = Field(default_factory=lambda: BufferSpec.model_validate({}))
    train: TrainSpec = Field(default_factory=lambda: TrainSpec.model_validate({}))
    eval: EvalSpec = Field(default_factory=lambda: EvalSpec.model_validate({}))
    log: LogSpec = Field(default_factory=lambda: LogSpec.model_validate({}))
    cluster: ClusterSpec | None = None
    sweep: SweepSpec | None = None

    _env_fn: Any = None

    @property
    def frames(self) -> int | None:
        view = self.buffer.view
        return int(view["frames"]) if view and view["kind"] == "frame_stack" else None

    @property
    def on_log(self) -> bool:
        return self.data is not None and not self.data.path.lower().endswith(_BUFFER_ENDS)

    @property
    def length_key(self) -> str:
        """The `train` setting that says how long the run is. From a file, a step is an update."""
        return "steps" if self.data is None else "updates"

    @property
    def length(self) -> int:
        return self.train.steps if self.data is None else self.train.updates

    @property
    def subject(self) -> str:
        if self.data is None:
            return self.env.id
        return os.path.basename(self.data.path.removesuffix(_BUFFER_ENDS[1]))

    @property
    def on_policy(self) -> bool:
        from ..registry import entries

        return bool(entries("agent")[self.agent["kind"]].factory.on_policy)

    def to_dict(self) -> dict[str, Any]:
        """Every setting that applies to this run, defaults included."""
        unused: dict[str, Any] = {"data": True, "train": {"updates"}, "eval": {"k", "max_cases"}}
        if self.on_policy:
            unused["train"] |= set(OFF_POLICY_ONLY["train"])
            unused["buffer"] = set(OFF_POLICY_ONLY["buffer"])
        if self.data is not None:
            unused |= {"train": set(ENV_ONLY), "buffer": {"capacity"}}
            unused["data"] = set(DataSpec.model_fields) - {"path", "map"}
        if self.on_log:
            unused |= {"data": set(), "eval": {"episodes", "max_steps"}}
            unused["env"] = set(EnvSpec.model_fields) - {"imports"}
        unused["eval"] |= set() if self.eval.env else {"env"}
        unused |= {"sweep": True} | ({} if self.cluster else {"cluster": True})
        return self.model_dump(by_alias=True, exclude=unused)


def settings_of(choice: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in choice.items() if name != "kind"}
