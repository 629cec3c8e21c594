"""A first spec for an env: our advice, or an RL Zoo entry. It is one that `train` accepts."""

import copy
from collections.abc import Sequence
from pathlib import Path

from rlbuf.agents.spaces.tree import brief
from rlbuf.core.errors import InputError, did_you_mean
from rlbuf.core.notes import hearing_notes, note

from ..auto.advice import advise, fit_count, limit_episodes, prepare_atari, usual_agent
from ..auto.survey import STEPS, Survey, is_atari, observes_parts
from ..run.resolve import resolve
from ..run.session import check
from ..spec.commented import CommentedSpec
from ..spec.model import Spec
from ..spec.parts import parts
from ..spec.source import Option, read_changes
from .zoo import Conversion
from .zoo_files import Entry

# Their values are those that a run would have, and are printed to be seen and tuned.
_SETTLED = {
    "env.action_mask": "the env says which actions are allowed",
    "env.normalize": "observations are not known to be near 1",
}
_DEFAULTS = dict.fromkeys(("agent.gamma", "agent.lr", "agent.hidden"), "the default")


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
    if conversion:
        fit_count(spec, env)
        conversion.carry_agent(env)
        entry = conversion.entry
        spec.heading.append(f"From the entry {entry.name} of {entry.path.name}.")
        if entry.lost:
            spec.heading += ["Not carried over:", *(f"- {line}" for line in entry.lost)]
            note("Some of the entry is not carried over. The spec's first lines say what.")
    else:
        spec.put("agent.kind", *((agent, "", Option("--agent")) if agent else usual_agent(env)))
        advise(spec, env, is_atari(found), spec.get("env", "num_envs"))
        _describe(spec, env)
    spec.apply(changes)
    settled = check(spec).to_dict()
    for setting, why in (_SETTLED if conversion else _SETTLED | _DEFAULTS).items():
        section, name = setting.split(".")
        if spec.get(section, name) is None and settled[section][name]:
            spec.put(setting, settled[section][name], why)
    return spec


def _describe(spec: CommentedSpec, env: Survey) -> None:
    """With the choices of a score, which only a person who reads them may agree to."""
    spec.heading += [
        f"Observations: {brief(env.observations.seen_space)}",
        f"Actions: {brief(env.actions.space)}",
        f"A place to start, from {env.steps:,} random steps. "
        f"`rlbuf list {spec.get('agent', 'kind')}` shows the agent's other settings.",
    ]
    if env.solved_at is not None:
        spec.heading.append(
            f"The env counts as solved at {env.solved_at:g}; train.stop_at ends a run there."
        )
    if any("is_success" in episode.info for episode in env.episodes):
        spec.put("eval.metric", "success_rate", "the env reports is_success")
    if env.has_goals and not spec.get("buffer", "view"):
        spec.heading.append("It is a goal env, and dqn or sac could learn from it by hindsight.")
    elif not (env.has_goals or env.has_terminated) and len(env.rewards) == 1:
        spec.heading.append(
            f"Every random step paid {min(env.rewards):g}, so there is nothing to learn from until "
            "the agent comes upon another reward. It may need more exploration, or shaped rewards."
        )
    limit_episodes(spec, env, None)
    if env.lengths and not (env.time_limit or is_atari(spec.get("env", "id") or "")):
        longest = max(STEPS, 10 * max(env.lengths))
        spec.put("eval.max_steps", longest, "the env declares no time limit, and a policy may loop")
