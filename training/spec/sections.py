"""The sections of a spec, as they are written. Parts' settings come from the registry."""

import re
from typing import Literal

from pydantic import Field, field_validator

from rlbuf.readers.settings import Mapped as Mapped
from rlbuf.readers.settings import Section as Section
from rlbuf.readers.settings import StepsFile

USUAL_STEPS = 100_000
"""Stands for the run's length, where something needs one and the spec gives none."""


class EnvSpec(Section):
    id: str = Field("", description="A registered gymnasium env. `env: ID` is short for this.")
    entry_point: str = Field(
        "",
        description="In place of id: `module:name` or `file.py:name` of an env of any kind.",
    )
    kwargs: Mapped = Field({}, description="Arguments for `gymnasium.make`, or the entry point.")
    reset_options: Mapped = Field({}, description="The `options` of every reset.")
    imports: list[str] = Field(
        [],
        alias="import",
        description="Files, modules or packages that register your env or parts.",
    )
    num_envs: int = Field(1, ge=1, le=65_536, description="Envs stepped side by side.")
    workers: int = Field(
        0, ge=0, le=1024, description="Subprocesses that share the envs; 0 steps them in this one."
    )
    normalize: bool | Literal["auto"] | list[str] = Field(
        "auto",
        description="Standardise observations by running statistics: auto where they are not near "
        "1, true for all, or these keys.",
    )
    wrappers: list[Mapped] = Field(
        [], description="Wrappers, innermost first: `{kind: NAME, ...arguments}`."
    )
    action_mask: bool | str = Field(
        "auto",
        description="auto obeys any mask of allowed actions that the env offers. Or true, false, "
        "or the key that holds it.",
    )
    action_bounds: list[float | list[float]] | None = Field(
        None, min_length=2, max_length=2, description="`[low, high]`, for a box that lacks bounds."
    )

    @property
    def mask_key(self) -> bool | str:
        """`action_mask`, which is false until `auto` has been settled."""
        return self.action_mask != "auto" and self.action_mask


class PlayersSpec(Section):
    share: bool | Literal["auto"] | list[list[str]] = Field(
        "auto",
        description="auto gives players with equal spaces one policy. Or true, false, or lists of "
        "the names that share one.",
    )
    sides: Literal["auto"] | list[list[str]] = Field(
        "auto",
        description="Lists of the names that win and lose together. auto asks random play.",
    )
    self_play: bool | Literal["auto"] = Field(
        "auto",
        description="Also train against earlier snapshots. auto does where interests oppose.",
    )


class DemonstrationsSpec(StepsFile):
    path: str = Field(description="Any file of steps. `demonstrations: PATH` is short for this.")
    share: float | None = Field(
        0.25, gt=0, lt=1, description="Their share of each batch. Null leaves it to the sampler."
    )
    cloning: float | None = Field(
        None, ge=0, description="The first weight of copying their actions. Null is 1, if it can."
    )
    cloning_steps: int | None = Field(
        None, ge=1, description="Steps until that is 0. Null is half the run, or two warm-ups."
    )


class BufferSpec(Section):
    capacity: int = Field(1_000_000, ge=1, description="Rows kept; the oldest go first.")
    n_step: int = Field(1, ge=1, le=100_000, description="Steps summed before bootstrapping.")
    sampler: Mapped = Field({"kind": "uniform"}, description="How rows are chosen.")
    view: Mapped | None = Field(None, description="How rows are read, if not one by one.")
    storage: Literal["memory", "memmap"] = Field(
        "memory", description="memmap keeps the rows in a scratch file, on the run's disk."
    )
    demonstrations: DemonstrationsSpec | None = Field(
        None, description="Rows that are never evicted: `{path, share, cloning}`."
    )
    propensities: bool = Field(
        False, description="Store each action's chance, for `estimate`. ppo always does."
    )


class TrainSpec(Section):
    paths = ("init_from",)

    steps: int | None = Field(
        None,
        ge=1,
        lt=2**53,
        description="Env steps, summed over all envs. Null goes on for as long as returns improve.",
    )
    minutes: float | None = Field(None, gt=0, description="Stop after this much training time.")
    updates: int = Field(2000, ge=1, lt=2**53, description="Updates, when training from a file.")
    warmup_steps: int = Field(1000, ge=0, description="Steps of random actions before learning.")
    warmup_hold: int = Field(
        100,
        ge=1,
        le=100_000,
        description="Where rewards show no way, keep a random action for up to so many steps.",
    )
    updates_per_step: float = Field(1.0, ge=0, le=1e6, description="Updates for each env step.")
    update_every: int = Field(1, ge=1, description="Save the updates up for this many steps.")
    checkpoint_every: int | None = Field(
        None,
        ge=0,
        description="Steps between checkpoints; 0 saves only at the end. Null goes by the clock.",
    )
    stop_at: float | None = Field(
        None, description="Stop once eval.metric reaches this on the validation episodes."
    )
    patience: int | None = Field(
        None, ge=1, description="Stop after this many validations in a row without a new best."
    )
    keep: int | None = Field(
        None, ge=1, le=1000, description="Keep this many of the best checkpoints, and not just one."
    )
    restore_best: bool = Field(
        False, description="As the run ends, put its best weights in place of its last, too."
    )
    schedule: Mapped | None = Field(None, description="When to learn, if not as the agent does.")
    init_from: str | None = Field(None, description="A checkpoint whose weights start this run.")
    init_cloning: float = Field(
        1.0, ge=0, description="From bc or iql: the first weight of keeping to that policy."
    )
    init_cloning_steps: int | None = Field(
        None, ge=1, description="Steps until that is 0. Null is half the run, or two warm-ups."
    )
    threads: int = Field(
        1,
        ge=1,
        le=1024,
        description="For wide networks and convolutions. Compiled, they change no result.",
    )
    device: str = Field(
        "auto",
        description="cpu, cuda, cuda:N or mps. auto takes a GPU for images or layers over 256.",
    )
    backend: Literal["auto", "compiled", "torch"] = Field(
        "auto", description="auto compiles updates where it can; compiled refuses where it cannot."
    )


class EvalEnvSpec(Section):
    kwargs: Mapped = Field({}, description="Arguments that replace those in env.kwargs.")
    wrappers: list[Mapped] | None = Field(
        None, description="All of its wrappers. Null is env.wrappers, less the aids to training."
    )
    reset_options: Mapped | None = Field(None, description="All of its options. Null is env's.")


class EvalSpec(Section):
    episodes: int = Field(20, ge=0, le=10**7, description="Episodes in an evaluation; 0 for none.")
    every: int = Field(0, ge=0, description="Steps between evaluations; 0 only at the end.")
    share: float | None = Field(
        None,
        ge=0,
        le=1,
        description="Also validate at this share of the work. 0.05 where every is not given.",
    )
    metric: str = Field(
        "mean_return",
        description="What makes a checkpoint the best: a figure of the score, or a logged one.",
    )
    goal: Literal["max", "min"] = Field("max", description="Which way eval.metric is better.")
    margin: float = Field(
        2.0,
        ge=0,
        description="A later policy is best unless it trails the highest by more standard errors.",
    )
    stochastic: bool | Literal["auto"] = Field(
        "auto",
        description="Whether a stochastic policy samples. auto does if that validates better.",
    )
    max_steps: int | None = Field(
        None,
        ge=1,
        description="Cut episodes here. Null leaves it to the env's time limit, or else 30,000.",
    )
    k: int = Field(10, ge=1, le=1000, description="For a task that ranks: the length of a list.")
    max_cases: int | None = Field(
        None, ge=1, description="For a task that ranks: score a sample. Null lets the task choose."
    )
    env: EvalEnvSpec | None = Field(
        None, description="How evaluation's env differs: `{kwargs, wrappers, reset_options}`."
    )


class TrackerSpec(Section):
    name: str | None = Field(None, description="The tracked run's. Null is the name and the seed.")
    group: str | None = Field(None, description="Null is none; or in a study, the run's variant.")


class WandbSpec(TrackerSpec):
    project: str | None = Field(None, description="Null is WANDB_PROJECT, or else rlbuf.")
    entity: str | None = Field(None, description="The team or the user.")
    tags: list[str] = Field([], description="The tracked run's.")
    mode: Literal["online", "offline"] | None = Field(None, description="Null is WANDB_MODE.")


class MlflowSpec(TrackerSpec):
    experiment: str | None = Field(None, description="Null is MLFLOW_EXPERIMENT_NAME, or rlbuf.")
    tracking_uri: str | None = Field(None, description="Null is MLFLOW_TRACKING_URI.")
    tags: dict[str, str] = Field({}, description="The tracked run's.")

    @field_validator("tracking_uri")
    @classmethod
    def _keep_keys_out(cls, uri: str | None) -> str | None:
        if uri and re.search(r"//[^/]*@|(?i:password|token|key|secret)\w*=", uri):
            raise ValueError("it holds a login, which a run would keep. Set MLFLOW_TRACKING_URI.")
        return uri


class LogSpec(Section):
    every: int = Field(1000, ge=1, description="Steps between lines of losses and speed.")
    info: list[str] = Field(
        [],
        description="Keys of the env's info to log as an episode ends: `a/b`, `sum(a)`, `mean(a)`.",
    )
    tensorboard: bool = Field(False, description="Also write the metrics for TensorBoard.")
    wandb: WandbSpec | None = Field(None, description="Report to Weights & Biases: true, or these.")
    mlflow: MlflowSpec | None = Field(None, description="Report to MLflow: true, or these.")

    @field_validator("wandb", "mlflow", mode="before")
    @classmethod
    def _from_switch(cls, value: object) -> object:
        return {} if value is True else None if value is False else value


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
    ranges: Mapped = Field(
        {}, description="For each setting to tune: a list of choices, or `{low, high, log}`."
    )
    trials: int = Field(30, ge=1, le=100_000, description="Runs to try.")
    seeds: int = Field(5, ge=1, le=10_000, description="Fresh seeds that confirm the winner.")
    prune: bool = Field(True, description="Stop a trial that falls below the others' median.")


class Document(Section):
    name: str = Field("", description="Names the run directory. By default, the env and the agent.")
    seed: int = Field(0, ge=0, lt=2**63, description="All of the run's randomness comes from it.")
    env: EnvSpec = Field(default_factory=lambda: EnvSpec.model_validate({}))
    players: PlayersSpec | None = None
    data: Mapped | None = None
    agent: Mapped = Field({})
    buffer: BufferSpec = Field(default_factory=lambda: BufferSpec.model_validate({}))
    train: TrainSpec = Field(default_factory=lambda: TrainSpec.model_validate({}))
    eval: EvalSpec = Field(default_factory=lambda: EvalSpec.model_validate({}))
    log: LogSpec = Field(default_factory=lambda: LogSpec.model_validate({}))
    cluster: ClusterSpec | None = None
    sweep: SweepSpec | None = None
