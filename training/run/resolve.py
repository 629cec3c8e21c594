"""From a spec's source to a spec with every default filled in, refusing whatever cannot work."""

import os
import re
from pathlib import Path

from rlbuf.agents import Agent, Settings
from rlbuf.core import privacy
from rlbuf.core.errors import EnvError, InputError, Key, bad_setting, blaming, set_option
from rlbuf.envs import user_code
from rlbuf.envs.factory import find_entry_point, find_wrapper, own_class, resolve_id
from rlbuf.readers.steps.formats import is_table_of_steps

from ..schedules.abilities import check_abilities
from ..schedules.warm_start import suit_to_start
from ..spec.model import Choice, Spec, SpecPart, choose
from ..spec.parts import parts
from ..spec.sections import Document, EnvSpec, Mapped, Section
from ..spec.source import SpecSource
from ..spec.validation import validate
from ..tasks.env import EnvTask
from ..tasks.transitions import Transitions
from .named_files import named_files
from .unused_settings import note_idle_settings

ENV_FN = "env_fn"
GENERATED = "synthetic"
"""In the place of a file of rows, this stands for generated ones."""


def code_in(source: SpecSource) -> list[str]:
    """What resolving the source would import, other than what the command line itself names."""
    named: list[tuple[Key, object]] = [
        (("env", "import"), n) for n in source.get("env", "import") or ()
    ]
    for key in (("env", "id"), ("env", "entry_point")):
        named.append((key, str(source.get(*key)).rpartition(":")[0]))
    for place in (("env", "wrappers"), ("eval", "env", "wrappers")):
        for wrapper in source.get(*place) or ():
            kind = wrapper.get("kind") if isinstance(wrapper, dict) else ""
            named.append((place, str(kind).rpartition(":")[0]))
    return [str(name) for key, name in named if name and not source.is_from_command_line(key)]


def resolve(source: SpecSource, to_train: bool = True) -> Spec:
    """Imports the user's code, since that may register the env or parts."""
    with source.locating():
        may_unset = source.is_from_command_line
        given = validate(Document, source.values, (), "a spec", may_unset)
        _resolve_env(given, source)
        _locate_paths(given.train, source, "train")
        if given.buffer.demonstrations:
            _locate_paths(given.buffer.demonstrations, source, "buffer", "demonstrations")
        task, buffer, view = _choose_task(given.data, source), given.buffer, given.buffer.view
        agent: Choice[Agent, Settings] = choose("agent", given.agent, ("agent",), may_unset)
        sampler = agent.settings.default_sampler()
        if "sampler" in buffer.model_fields_set:
            is_usual = buffer.sampler.get("kind") == sampler["kind"]
            sampler = (sampler if is_usual else {}) | buffer.sampler
        usual = agent.part.abilities.schedule
        schedule = (to_train and given.train.schedule) or {"kind": usual}
        spec = Spec(
            given.name, given.seed, given.env, task, agent,
            choose("schedule", schedule, ("train", "schedule"), may_unset), buffer,
            choose("sampler", sampler, ("buffer", "sampler"), may_unset),
            None if view is None else choose("view", view, ("buffer", "view"), may_unset),
            given.train, given.eval, given.log, given.cluster, source.env_fn,
            names_task="kind" in (given.data or ()) or _is_table(task),
        )  # fmt: skip
        if spec.sampler.kind == "lap" and not spec.sampler.get("correct"):
            spec.agent = spec.agent.with_defaults(loss="huber")
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device := spec.train.device):
            raise bad_setting("train.device", f" must be cpu, cuda, mps or auto, not {device!r}.")
        if not source.is_saved:
            suit_to_start(spec)
        if to_train:
            check_abilities(spec)
            spec.schedule.part.check(spec)
        spec.task.part.check(spec)
        note_idle_settings(spec)
    subject = re.sub(r"-v\d+$", "", spec.subject.rpartition("/")[2].partition(".")[0])
    spec.name = spec.name or f"{subject.lower()}-{spec.agent.kind}"
    for file in named_files(spec.to_dict()):
        privacy.inherit(file)
    return spec


def _located(path: str, source: SpecSource, key: Key) -> str:
    """A setting's file as an absolute path, so that the saved spec works from anywhere."""
    if path == GENERATED and key[0] not in ("train", "buffer"):
        return path
    return os.path.normpath(source.folders(key)[0] / Path(path).expanduser())


def _locate_paths(settings: Section, source: SpecSource, *section: str) -> None:
    for name in settings.paths:
        if isinstance(path := getattr(settings, name), str | Path):
            setattr(settings, name, type(path)(_located(str(path), source, (*section, name))))


def _choose_task(data: Mapped | None, source: SpecSource) -> Choice[SpecPart, Section]:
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
            raise bad_setting(
                "data.path", f": no installed task reads {path}. Install rlbuf again."
            )
        if not source.is_saved and is_table_of_steps(data, path, parts("task")[kind].recognizes):
            kind = Transitions.kind
        data = data | {"kind": kind}
    task: Choice[SpecPart, Section] = choose("task", data, ("data",), source.is_from_command_line)
    _locate_paths(task.settings, source, "data")
    return task


def _is_table(task: Choice[SpecPart, Section]) -> bool:
    return task.part is Transitions and not Transitions.takes(Path(str(task.get("path"))))


def _resolve_env(given: Document, source: SpecSource) -> None:
    env = given.env
    with blaming("env.import", EnvError):
        env.imports = [user_code.locate(n, source.folders(("env", "import"))) for n in env.imports]
        for code in env.imports:
            user_code.load(code)
    if env.entry_point:
        _resolve_entry_point(env, source)
    if source.env_fn is not None:
        env.id = ENV_FN
    elif env.id == ENV_FN and not env.entry_point:
        cure = f"Pass env_fn again, or add {set_option('env.id=ID')}."
        raise InputError(f"this run's env was made by Python code. {cure}", ("env", "id"))
    if source.env_fn is not None and given.eval.env and given.eval.env.kwargs:
        raise bad_setting("eval.env.kwargs", " cannot reach an env that env_fn makes. Remove it.")
    if not env.id:
        if given.data is None:
            name = "env.id" if "env" in given.model_fields_set else "env"
            raise bad_setting(name, " is missing. `rlbuf init` prints a whole spec.")
        return
    with blaming("env.id", EnvError):
        module, _, env.id = env.id.rpartition(":")
        if module:
            env.imports.append(user_code.locate(module, source.folders(("env", "id"))))
            user_code.load(env.imports[-1])
        env.id = env.id if source.env_fn or env.entry_point else resolve_id(env.id)
    for name in getattr(own_class(env.id), "file_arguments", ()):
        if isinstance(env.kwargs.get(name), str):
            env.kwargs[name] = _located(env.kwargs[name], source, ("env", "kwargs", name))
    scoring = given.eval.env.wrappers if given.eval.env else None
    for index, wrapper in enumerate(env.wrappers):
        _resolve_wrapper(wrapper, ("env", "wrappers", index), source)
    for index, wrapper in enumerate(scoring or ()):
        _resolve_wrapper(wrapper, ("eval", "env", "wrappers", index), source)


def _resolve_entry_point(env: EnvSpec, source: SpecSource) -> None:
    """Its name becomes `env.id`, by which the env is called."""
    module, _, name = env.entry_point.rpartition(":")
    with blaming("env.entry_point", EnvError):
        if not module or not name:
            raise EnvError("name a class or a function, as in my_package.sim:Plant or sim.py:Plant")
        if env.id not in ("", name):
            raise EnvError(f"it takes the place of env.id, so remove one of {name} and {env.id}")
        module = user_code.locate(module, source.folders(("env", "entry_point")))
        env.id, env.entry_point = name, f"{module}:{name}"
        find_entry_point(env.entry_point)
    if source.env_fn is not None:  # the file may register parts too
        env.imports, env.entry_point = [*env.imports, module], ""


def _resolve_wrapper(wrapper: Mapped, key: Key, source: SpecSource) -> None:
    with blaming(key, EnvError):
        if not isinstance(wrapper.get("kind"), str):
            raise EnvError("a wrapper needs a kind, as in {kind: TimeLimit, max_episode_steps: 50}")
        module, _, name = wrapper["kind"].rpartition(":")
        if module:
            wrapper["kind"] = f"{user_code.locate(module, source.folders(key))}:{name}"
        find_wrapper(wrapper["kind"])
