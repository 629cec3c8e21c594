"""An envpool pool, which takes its seed and its aids to training only as it is made."""

from typing import Any

from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from .wrappers.layers import layers_of

_AIDS = ("reward_clip", "episodic_life")
_INT32 = 2**31 - 1


class Pool(VectorEnv[Any, Any, Any]):
    """Makes its pool again for each seed."""

    def __init__(self, pool: Any, for_scoring: bool) -> None:
        self._given = self._pool = pool
        config = pool.spec.config
        self.aids = [name for name in _AIDS if for_scoring and getattr(config, name, False)]
        self._config = config._replace(**dict.fromkeys(self.aids, False))
        self.num_envs, self.metadata = pool.num_envs, dict(pool.metadata)
        self.single_observation_space = pool.single_observation_space
        self.single_action_space = pool.single_action_space
        self.observation_space = batch_space(pool.single_observation_space, self.num_envs)
        self.action_space = batch_space(pool.single_action_space, self.num_envs)
        limit = getattr(config, "max_episode_steps", _INT32)
        self.spec = EnvSpec(
            "envpool",
            reward_threshold=getattr(config, "reward_threshold", None),
            max_episode_steps=limit if limit < _INT32 else None,
        )

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            seeds: dict[str, object] = {"seed": seed % (_INT32 - self.num_envs)}
            seeds |= {"env_seed": []} if hasattr(self._config, "env_seed") else {}
            self._pool = type(self._given)(type(self._given.spec)(self._config._replace(**seeds)))
        return self._pool.reset(options=options)

    def step(self, actions: Any) -> Any:
        return self._pool.step(actions)

    def close_extras(self, **options: object) -> None:
        self._pool = self._given
        self._given.close()


def with_pool_adapted(env: Any, for_scoring: bool) -> tuple[Any, list[str]]:
    """The env, and the aids that its pool is now without. Any other is left as it is."""
    *wrappers, base = layers_of(env)
    base = base._given if isinstance(base, Pool) else base
    config = getattr(base.spec, "config", None)
    if not (hasattr(config, "_replace") and hasattr(config, "seed")):
        return env, []
    pool = Pool(base, for_scoring)
    if wrappers:
        wrappers[-1].env = pool
    return env if wrappers else pool, pool.aids
