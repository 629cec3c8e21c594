"""A first spec for an env: our advice, or an RL Zoo entry. It is one that `train` accepts."""

import copy
from collections.abc import Sequence
from pathlib import Path

from rlbuf.core.errors import InputError, did_you_mean
from rlbuf.core.notes import hearing_notes, note

from ..run.resolve import resolve
from ..run.session import check
from ..spec.commented import CommentedSpec
from ..spec.model import Spec
from ..spec.parts import parts
from ..spec.source import Option, read_changes
from .advice import advise, prepare_atari, usual_agent
from .survey import Survey, is_atari, observes_parts
from .zoo import Conversion
from .zoo_files import Entry

# Their values are those that a run would have, and are printed to be seen and tuned.
_SETTLED = {
    "env.action_mask": "the env says which actions are allowed",
    "env.normalize": "observations are not known to be near 1",
}
_DEFAULTS = dict.fromkeys(("agent.gamma", "agent.lr", "agent.hidden"), "the default")
_DEFAULTS["train.steps"] = "the default; raise it if returns are still climbing"


def starter_spec(
    env_id: str, agent: str | None, zoo: Path | None, imports: list[str], assignments: Sequence[str]
) -> CommentedSpec:
    """`assignments` shape the env that is looked at, and have the last word on every setting."""
    changes = read_changes(assignments)
    if any(key in (("agent",), ("agent", "kind")) for key, _, _ in changes):
        raise InputError("--set cannot choose the agent here. Use --agent.")
    spec = CommentedSpec("init")

    def resolved() -> Spec:
        """With what is known so far of the env."""
        spec.apply([change for change in changes if change[0][0] == "env"])
        known = copy.copy(spec)
        known.values = {"env": spec.get("env"), "agent": {"kind": "ppo"}}
        with hearing_notes(lambda text: None):  # the last check says them all
            return resolve(known, to_train=False)

    spec.put("env.id", env_id, origin=Option("--env"))
    if imports:
        spec.put("env.import", imports, origin=Option("--import"))
    module, colon, name = env_id.rpartition(":")
    try:
        found = resolved().env.id
        spec.put("env.id", module + colon + found, origin=Option("--env"))
    except InputError:
        if not (module and all(word.isidentifier() for word in name.split("."))):
            raise
        del spec.values["env"]["id"]  # it is no registered id, so it names a class or a function
        spec.put("env.entry_point", env_id, origin=Option("--env"))
        found = resolved().env.id
    conversion = Conversion(Entry(zoo, found), spec, agent) if zoo else None
    if conversion:
        with spec.locating():
            conversion.carry_env(imports, lambda: observes_parts(resolved()))
    elif agent is not None and agent not in (kinds := parts("agent")):
        raise InputError(f"--agent: there is no agent {agent!r}. {did_you_mean(agent, kinds)}")
    elif is_atari(found):
        prepare_atari(spec, "the usual for Atari: every 4th frame, in grey, at 84 x 84")
    with spec.locating():
        env = Survey(resolved())
    if env.is_exclusive:
        spec.put("env.num_envs", 1, "a second one cannot be made while the first is open")
    elif env.vector_size:
        spec.put("env.num_envs", env.vector_size, "it is a VectorEnv")
    if conversion:
        conversion.carry_agent(env)
        entry = conversion.entry
        spec.heading.append(f"From the entry {entry.name} of {entry.path.name}.")
        if entry.lost:
            spec.heading += ["Not carried over:", *(f"- {line}" for line in entry.lost)]
            note("Some of the entry is not carried over. The spec's first lines say what.")
    else:
        spec.put("agent.kind", *((agent, "", Option("--agent")) if agent else usual_agent(env)))
        advise(spec, env, is_atari(found))
    spec.apply(changes)
    settled = check(spec).to_dict()
    for setting, why in (_SETTLED if conversion else _SETTLED | _DEFAULTS).items():
        section, name = setting.split(".")
        if spec.get(section, name) is None and settled[section][name]:
            spec.put(setting, settled[section][name], why)
    return spec
