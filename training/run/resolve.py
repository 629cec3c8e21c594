"""From a spec's source to a spec with every default filled in, refusing whatever cannot work."""

import contextlib
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from rlbuf.agents import Agent, Settings
from rlbuf.buffers import LAP
from rlbuf.core import privacy
from rlbuf.core.errors import EnvError, InputError, Key, bad_setting, blaming, set_option
from rlbuf.core.registry import is_built_in
from rlbuf.envs import user_code
from rlbuf.envs.factory import find_entry_point, find_wrapper, own_class, resolve_id
from rlbuf.readers.steps.formats import is_table_of_steps

from ..auto.choosing import with_agent
from ..saved.checkpoints import Checkpoint
from ..saved.named_files import named_files
from ..schedules.abilities import check_abilities
from ..schedules.warm_start import suit_to_start
from ..spec.model import Choice, Spec, TaskPart, choose
from ..spec.parts import parts
from ..spec.sections import Document, EnvSpec, EvalEnvSpec, EvalSpec, Mapped, Section
from ..spec.source import SpecSource
from ..spec.validation import validate
from ..tasks.env import EnvTask
from ..tasks.transitions import Transitions
from .unused_settings import note_idle_settings

S = TypeVar("S", bound=Section)
E = TypeVar("E", EnvSpec, EvalEnvSpec)

ENV_FN = "env_fn"
GENERATED = "synthetic"
"""In the place of a file of rows, this stands for generated ones."""


def resolve(source: SpecSource, to_train: bool = True) -> Spec:
    """Imports the user's code, since that may register the env or parts."""
    with source.locating():
        is_left = (source.get("agent", "kind") or "auto") == "auto" and not source.get("data")
        if is_left and isinstance(source.values.get("agent") or {}, dict):
            source = with_agent(source, lambda own: _read(own, to_train))
        spec = _read(source, to_train)
        if not source.is_saved:
            spec = suit_to_start(spec)
        spec = _suited(spec, to_train)
        note_idle_settings(spec)
    for file in named_files(spec.to_dict()):
        privacy.inherit(file)
    return spec


def _read(source: SpecSource, to_train: bool) -> Spec:
    """As it is written, with its files located and its parts looked up."""
    given = validate(Document, source.values, (), "a spec")
    env, evaluation = _resolve_env(given, source)
    task, buffer, view = _choose_task(given.data, source), given.buffer, given.buffer.view
    if buffer.demonstrations:
        shown = _with_paths(buffer.demonstrations, source, "buffer", "demonstrations")
        buffer = buffer.model_copy(update={"demonstrations": shown})
    is_auto = bool(task.part.usual_agent) and given.agent.get("kind", "auto") == "auto"
    if not (is_auto or given.agent):
        raise bad_setting("agent", " is missing. `rlbuf init --data FILE` prints a whole spec.")
    named = given.agent | ({"kind": task.part.usual_agent} if is_auto else {})
    if is_auto and (start := _with_paths(given.train, source, "train").init_from):
        with contextlib.suppress(InputError):  # which is reported when its weights are read
            earlier = Checkpoint.best_of(Path(start)).source().values["agent"]
            if earlier["kind"] != named["kind"]:
                named = earlier | given.agent | {"kind": earlier["kind"]}
    agent: Choice[Agent, Settings] = choose("agent", named, ("agent",))
    sampler = agent.settings.default_sampler()
    if "sampler" in buffer.model_fields_set:
        is_usual = buffer.sampler.get("kind") == sampler["kind"]
        sampler = (sampler if is_usual else {}) | buffer.sampler
    schedule = (to_train and given.train.schedule) or {"kind": agent.part.abilities.schedule}
    is_table = task.part is Transitions and not Transitions.takes(Path(task.values()["path"]))
    return Spec(
        given.name, given.seed, env, task, agent,
        choose("schedule", schedule, ("train", "schedule")), buffer,
        choose("sampler", sampler, ("buffer", "sampler")),
        None if view is None else choose("view", view, ("buffer", "view")),
        _with_paths(given.train, source, "train"), evaluation, given.log, given.cluster,
        source.env_fn, names_task="kind" in (given.data or ()) or is_table, is_auto=is_auto,
        players=given.players,
    )  # fmt: skip


def _suited(spec: Spec, to_train: bool) -> Spec:
    """Each part checks that the rest suits it, and the defaults that they imply are filled in."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device := spec.train.device):
        raise bad_setting("train.device", f" must be cpu, cuda, mps or auto, not {device!r}.")
    if isinstance(sampler := spec.sampler.make(), LAP) and not sampler.correct:
        spec = replace(spec, agent=spec.agent.with_defaults(loss="huber"))
    # A user's rule may add to rewards in their own units.
    if spec.agent.settings.scales_batches() and not is_built_in(spec.agent.part):
        spec = replace(spec, agent=spec.agent.with_defaults(scale_rewards=False))
    if to_train:
        check_abilities(spec)
        spec.schedule.part.check(spec)
    task = spec.task.part
    task.check(spec)
    if spec.memory and spec.view:
        problem = f": agent.memory reads rows as sequences, so it cannot take {spec.view.kind} too."
        raise bad_setting("buffer.view", problem)
    spec = spec.changed(task.implied(spec))
    subject = re.sub(r"-v\d+$", "", spec.subject.rpartition("/")[2].partition(".")[0])
    return replace(spec, name=spec.name or f"{subject.lower()}-{spec.agent.kind}")


def _located(path: str, source: SpecSource, key: Key) -> str:
    """A setting's file as an absolute path, so that the saved spec works from anywhere."""
    if path == GENERATED and key[0] not in ("train", "buffer"):
        return path
    return os.path.normpath(source.folders(key)[0] / Path(path).expanduser())


def _with_paths(settings: S, source: SpecSource, *section: str) -> S:
    located = {
        name: type(path)(_located(str(path), source, (*section, name)))
        for name in settings.paths
        if isinstance(path := getattr(settings, name), str | Path)
    }
    return settings.model_copy(update=located)


def _choose_task(data: Mapped | None, source: SpecSource) -> Choice[TaskPart, Section]:
    """That of `data.kind`, or else the first that takes `data.path`."""
    if data is None:
        return Choice(EnvTask.kind, EnvTask, Section())
    if "kind" not in data:
        if not isinstance(data.get("path"), str | int | float):
            raise bad_setting("data.path", " is missing. Name a file to learn from.")
        path = Path(_located(str(data["path"]), source, ("data", "path")))
        takers = (
            k for more in (False, True) for k, t in parts("task", more).items() if t.takes(path)
        )
        if (kind := next(takers, None)) is None:  # as in a checkout that was never installed
            raise bad_setting("data.path", f": no task reads {path}. Install rlbuf again.")
        if not source.is_saved and is_table_of_steps(data, path, parts("task")[kind].recognizes):
            kind = Transitions.kind
        data = data | {"kind": kind}
    task: Choice[TaskPart, Section] = choose("task", data, ("data",))
    return replace(task, settings=_with_paths(task.settings, source, "data"))


def _resolve_env(given: Document, source: SpecSource) -> tuple[EnvSpec, EvalSpec]:
    """With their code located and imported, and the env called by its full id."""
    env, evaluation, scoring = given.env, given.eval, given.eval.env
    with blaming("env.import", EnvError):
        imports = [user_code.locate(n, source.folders(("env", "import"))) for n in env.imports]
        for code in imports:
            user_code.load(code)
    name, entry_point = env.id, ""
    if env.entry_point:
        module, name = _resolve_entry_point(env, source)
        if source.env_fn is None:
            entry_point = f"{module}:{name}"
        else:  # the file may register parts too
            imports.append(module)
    if source.env_fn is not None:
        name = ENV_FN
        if scoring and scoring.kwargs:
            raise bad_setting(
                "eval.env.kwargs", " cannot reach an env that env_fn makes. Remove it."
            )
    elif name == ENV_FN and not entry_point:
        cure = f"Pass env_fn again, or add {set_option('env.id=ID')}."
        raise InputError(f"this run's env was made by Python code. {cure}", ("env", "id"))
    if not name:
        if given.data is None:
            missing = "env.id" if "env" in given.model_fields_set else "env"
            raise bad_setting(missing, " is missing. `rlbuf init` prints a whole spec.")
        return env.model_copy(update={"imports": imports}), evaluation
    with blaming("env.id", EnvError):
        module, _, name = name.rpartition(":")
        if module:
            imports.append(user_code.locate(module, source.folders(("env", "id"))))
            user_code.load(imports[-1])
        name = name if source.env_fn or entry_point else resolve_id(name)
    kwargs = env.kwargs | {
        argument: _located(env.kwargs[argument], source, ("env", "kwargs", argument))
        for argument in getattr(own_class(name), "file_arguments", ())
        if isinstance(env.kwargs.get(argument), str)
    }
    found = {"id": name, "entry_point": entry_point, "imports": imports, "kwargs": kwargs}
    env = _with_wrappers(env.model_copy(update=found), source, "env")
    if scoring:
        own = _with_wrappers(scoring, source, "eval", "env")
        evaluation = evaluation.model_copy(update={"env": own})
    return env, evaluation


def _resolve_entry_point(env: EnvSpec, source: SpecSource) -> tuple[str, str]:
    """Its module, and its name, which becomes `env.id`."""
    module, _, name = env.entry_point.rpartition(":")
    with blaming("env.entry_point", EnvError):
        if not module or not name:
            raise EnvError("name a class or a function, as in my_package.sim:Plant or sim.py:Plant")
        if env.id not in ("", name):
            raise EnvError(f"it takes the place of env.id, so remove one of {name} and {env.id}")
        module = user_code.locate(module, source.folders(("env", "entry_point")))
        find_entry_point(f"{module}:{name}")
    return module, name


def _with_wrappers(env: E, source: SpecSource, *section: str) -> E:
    located = []
    for index, wrapper in enumerate(env.wrappers or ()):
        with blaming(key := (*section, "wrappers", index), EnvError):
            if not isinstance(kind := wrapper.get("kind"), str):
                example = "{kind: TimeLimit, max_episode_steps: 50}"
                raise EnvError(f"a wrapper needs a kind, as in {example}")
            module, _, name = kind.rpartition(":")
            kind = f"{user_code.locate(module, source.folders(key))}:{name}" if module else kind
            find_wrapper(kind)
        located.append(wrapper | {"kind": kind})
    return env.model_copy(update={"wrappers": located}) if located else env
