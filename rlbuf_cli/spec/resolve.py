"""From a draft to a spec with every default filled in, refusing whatever cannot work."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium

from rlbuf.envs import FILE_ARGUMENTS, recipe, user_code
from rlbuf.envs.errors import EnvError, describe
from rlbuf.envs.training_aids import is_training_aid

from ..errors import InputError, did_you_mean, set_option
from ..registry import Role, entries
from .data_rules import check_with_data, check_without_data, located
from .draft import Draft
from .idle import idle_settings
from .inherited import inherit_settings
from .model import OFF_POLICY_ONLY, Spec, settings_of
from .validation import validate
from .yaml_text import Key, dotted

ENV_FN = "env_fn"
MAX_FRAMES = 1024
_FORGETFUL_WRAPPERS = {
    "NormalizeObservation": "Use env.normalize: true instead.",
    "NormalizeReward": "It also changes the returns reported; ppo scales its rewards by itself.",
}


@contextmanager
def blaming(draft: Draft, key: Key, *kinds: type[Exception]) -> Iterator[None]:
    """Report these exceptions as bad input in one setting."""
    try:
        yield
    except kinds as error:
        if isinstance(error, InputError):
            raise
        text, key = str(error), (*key, *getattr(error, "setting", ()))
        raise draft.error(
            key, f"{dotted(key)}: {text}{'' if text.endswith(('.', '?')) else '.'}"
        ) from error


def code_in(draft: Draft) -> list[str]:
    """What resolving the draft would import, other than what the command line itself names."""
    named: list[tuple[Key, Any]] = [
        (("env", "import"), n) for n in draft.get("env", "import") or ()
    ]
    named.append((("env", "id"), str(draft.get("env", "id")).rpartition(":")[0]))
    for place in (("env", "wrappers"), ("eval", "env", "wrappers")):
        for wrapper in draft.get(*place) or ():
            kind = wrapper.get("kind") if isinstance(wrapper, dict) else ""
            named.append((place, str(kind).rpartition(":")[0]))
    return [str(name) for key, name in named if name and not draft.is_from_command_line(key)]


def resolve(draft: Draft, note: Callable[[str], None] = lambda text: None) -> Spec:
    """Imports the user's code, since that may register the env or parts."""
    spec = validate(Spec, draft.values, draft, (), "a spec")
    _resolve_env(spec, draft, note)
    spec.buffer.sampler = _choose("sampler", spec.buffer.sampler, draft, ("buffer", "sampler"))
    if spec.buffer.view is not None:
        spec.buffer.view = _choose("view", spec.buffer.view, draft, ("buffer", "view"))
    chose_loss = "loss" in spec.agent
    spec.agent = _choose("agent", spec.agent, draft, ("agent",))
    if spec.buffer.sampler["kind"] == "lap" and "loss" in spec.agent and not chose_loss:
        spec.agent["loss"] = "huber"
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", spec.train.device):
        key = ("train", "device")
        raise draft.error(
            key, f"train.device must be cpu, cuda, mps or auto, not {spec.train.device!r}."
        )
    if spec.train.init_from is not None:
        spec.train.init_from = located(spec.train.init_from, draft, ("train", "init_from"))
    inherit_settings(spec, draft)
    if spec.data is None:
        check_without_data(spec, draft)
    else:
        check_with_data(spec, draft)
    (_check_on_policy if spec.on_policy else _check_off_policy)(spec, draft, note)
    for key, reason in idle_settings(spec, draft):
        note(f"{draft.origin(key)}: {dotted(key)} has no effect {reason}.")
    env_name = re.sub(r"-v\d+$", "", spec.subject.rpartition("/")[2].partition(".")[0])
    spec.name = spec.name or f"{env_name.lower()}-{spec.agent['kind']}"
    return spec


def _resolve_env(spec: Spec, draft: Draft, note: Callable[[str], None]) -> None:
    env = spec.env
    with blaming(draft, ("env", "import"), EnvError):
        env.imports = [user_code.locate(n, draft.folders(("env", "import"))) for n in env.imports]
        for code in env.imports:
            user_code.load(code)
    if draft.env_fn is not None:
        env.id, spec._env_fn = ENV_FN, draft.env_fn
    elif env.id == ENV_FN:
        raise draft.error(
            ("env", "id"),
            "this run's env was made by Python code. Pass env_fn again, "
            f"or add {set_option('env.id=ID')}.",
        )
    if not env.id:
        if spec.data is None:
            key: Key = ("env", "id") if "env" in spec.model_fields_set else ("env",)
            raise draft.error(key, f"{dotted(key)} is missing. `rlbuf init` prints a whole spec.")
        return
    with blaming(draft, ("env", "id"), EnvError):
        module, _, env.id = env.id.rpartition(":")
        if module:
            env.imports.append(user_code.locate(module, draft.folders(("env", "id"))))
            user_code.load(env.imports[-1])
        env.id = env.id if draft.env_fn else recipe.resolve_id(env.id)
    for name in FILE_ARGUMENTS.get(env.id, ()):
        if isinstance(env.kwargs.get(name), str):
            env.kwargs[name] = located(env.kwargs[name], draft, ("env", "kwargs", name))
    scoring = spec.eval.env.wrappers if spec.eval.env else None
    wrappers: dict[Key, dict[str, Any]] = {
        ("env", "wrappers", i): w for i, w in enumerate(env.wrappers)
    }
    wrappers |= {("eval", "env", "wrappers", i): w for i, w in enumerate(scoring or ())}
    for key, wrapper in wrappers.items():
        with blaming(draft, key, EnvError):
            if not isinstance(wrapper.get("kind"), str):
                raise EnvError(
                    "a wrapper needs a kind, as in {kind: TimeLimit, max_episode_steps: 50}"
                )
            module, _, name = wrapper["kind"].rpartition(":")
            if module:
                wrapper["kind"] = f"{user_code.locate(module, draft.folders(key))}:{name}"
            found = recipe.find_wrapper(wrapper["kind"])
        if not module and found.__name__ in _FORGETFUL_WRAPPERS:
            note(
                f"{draft.origin(key)}: {found.__name__} keeps statistics that neither evaluation "
                f"nor a checkpoint gets. {_FORGETFUL_WRAPPERS[found.__name__]}"
            )
        elif isinstance(found, type) and issubclass(found, gymnasium.RewardWrapper):
            scores = (
                ""
                if scoring is not None or is_training_aid(found)
                else (
                    ", in evaluation too. If it is only for training, set eval.env.wrappers "
                    "without it"
                )
            )
            note(
                f"{draft.origin(key)}: returns are reported as {found.__name__} changes "
                f"them{scores}."
            )


def _choose(role: Role, given: dict[str, Any], draft: Draft, key: Key) -> dict[str, Any]:
    known, kind = entries(role), given.get("kind")
    if kind is None:
        raise draft.error(key, f"{dotted(key)}.kind is missing. Choose from: {', '.join(known)}.")
    if not isinstance(kind, str) or kind not in known:
        hint = did_you_mean(kind, known)
        raise draft.error((*key, "kind"), f"{dotted(key)}: there is no {role} {kind!r}. {hint}")
    settings = validate(known[kind].settings, settings_of(given), draft, key, repr(kind))
    values = settings.model_dump(mode="json")
    if role != "agent":  # a sampler or a view checks its limits as it is made
        try:
            known[kind].factory(**values)
        except ValueError as error:
            name = str(error).partition(" ")[0]
            where = f"{dotted(key)}." if name in values else f"{dotted(key)}: "
            raise draft.error((*key, name), f"{where}{str(error).rstrip('.')}.") from None
        except Exception as error:
            problem = f"{kind} could not be made: {describe(error)}"
            raise draft.error(key, f"{dotted(key)}: {problem}.") from error
    return {"kind": kind} | values


def _check_on_policy(spec: Spec, draft: Draft, note: Callable[[str], None]) -> None:
    agent, sampler = spec.agent["kind"], entries("sampler")[spec.buffer.sampler["kind"]]
    if sampler.factory.uses_errors:
        raise draft.error(
            ("buffer", "sampler"),
            f"buffer.sampler: {agent} cannot use {sampler.name!r}, which ranks rows by the TD "
            "errors of an off-policy agent. Use uniform or top_k.",
        )
    settings = spec.buffer
    for name in OFF_POLICY_ONLY["buffer"]:
        is_default = getattr(settings, name) == type(settings).model_fields[name].default
        if name in settings.model_fields_set and (name == "capacity" or not is_default):
            key = ("buffer", name)
            cure = f"Remove it, or add {set_option(f'{dotted(key)}=null')}"
            if name == "view" and spec.frames:
                cure = "Use the wrapper {kind: FrameStackObservation, stack_size: N} instead"
            raise draft.error(
                key,
                f"{dotted(key)} does not apply to {agent}, whose buffer is its rollout "
                f"(agent.rollout_steps for each env). {cure}.",
            )


def _check_off_policy(spec: Spec, draft: Draft, note: Callable[[str], None]) -> None:
    agent, buffer = entries("agent")[spec.agent["kind"]], spec.buffer
    if buffer.sampler["kind"] == "top_k" and buffer.sampler["by"] == "advantage":
        raise draft.error(
            ("buffer", "sampler", "by"),
            f"buffer.sampler.by: {agent.name} computes no advantages for top_k to rank by. "
            "Use by: reward, or the rank sampler to rank by TD error.",
        )
    if agent.factory.one_step and buffer.n_step > 1:
        raise draft.error(
            ("buffer", "n_step"),
            f"buffer.n_step: {agent.name} learns the reward of a single step, so n_step must be 1.",
        )
    is_sequence = buffer.view is not None and buffer.view["kind"] == "sequence"
    if is_sequence != agent.factory.takes_sequences:
        problem = f"{agent.name} learns from sequences. Set it to {{kind: sequence, length: N}}."
        if is_sequence:
            problem = (
                f"{agent.name} learns from single transitions and cannot take the sequence view. "
                "Use frame_stack to give it a memory."
            )
        raise draft.error(("buffer", "view"), f"buffer.view: {problem}")
    if (spec.frames or 1) > MAX_FRAMES:
        raise draft.error(
            ("buffer", "view", "frames"), f"buffer.view.frames must be at most {MAX_FRAMES}."
        )
    if spec.data is None and spec.train.warmup_steps >= spec.train.steps:
        note(
            f"train.warmup_steps ({spec.train.warmup_steps:,}) covers the whole run, "
            "so the agent will act at random and learn nothing."
        )
