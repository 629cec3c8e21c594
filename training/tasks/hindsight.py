"""Giving a buffer's view what it needs from the env."""

import gymnasium as gym
import numpy as np

from rlbuf.buffers import Buffer, Hindsight, Schema
from rlbuf.envs.errors import EnvError, describe
from rlbuf.envs.factory import EnvFactory

from ..errors import blaming


def complete_view(buffer: Buffer, schema: Schema, factory: EnvFactory) -> None:
    with blaming("buffer.view", ValueError, EnvError):
        buffer.view.check(schema)
        if isinstance(buffer.view, Hindsight):
            if not factory.id:
                raise EnvError("hindsight needs an env, for its compute_reward")
            _give_goal_functions(buffer.view, factory)


def _give_goal_functions(view: Hindsight, factory: EnvFactory) -> None:
    """They come from an env of their own, since those that are stepped may be in subprocesses."""
    env = factory.make()
    if not env.has_wrapper_attr("compute_reward"):
        env.close()
        raise EnvError(f"hindsight needs a goal env with compute_reward, which {factory.id} lacks")
    view.compute_reward = env.get_wrapper_attr("compute_reward")
    if env.has_wrapper_attr("compute_terminated"):
        view.compute_terminated = env.get_wrapper_attr("compute_terminated")
    layer = env
    while isinstance(layer, gym.Wrapper):
        if isinstance(layer, gym.RewardWrapper):
            raise EnvError(
                f"hindsight takes its rewards from compute_reward, which {type(layer).__name__} "
                "does not change, so the two would be mixed. Remove that wrapper"
            )
        layer = layer.env
    obs, _ = env.reset(seed=0)
    goals = (np.stack([obs[key]] * 2) for key in ("achieved_goal", "desired_goal"))
    try:
        view.outcomes(*goals)
    except Exception as error:
        raise EnvError(
            "hindsight calls compute_reward and compute_terminated with batches of goals and empty "
            f"infos, and with those {factory.id} fails: {describe(error)}"
        ) from error
