"""One library at one work, in a process of its own: RLtools cannot share one with torch.

    python benchmarks/contenders.py LIBRARY WORK

It trains on and on. After each stretch it prints the seconds taken, and waits for a line of input.
"""

import contextlib
import os
import re
import shlex
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
from works import (
    BLAS_SETTINGS,
    GAMMA,
    LR,
    NOISE,
    ONE_THREAD,
    OTHER_CORE,
    RLTOOLS,
    TARGET_EVERY,
    WARMUP,
    WORKS,
    Work,
)

Pause = Callable[[], None]
STRETCHES = 1000  # more than are ever asked for


def rlbuf(work: Work, pause: Pause, threads: int = 1) -> None:
    from rlbuf.training import Callback, train

    class Pausing(Callback):
        def on_log(self, line: dict) -> None:
            if "time/seconds" in line:
                pause()

    env = {"id": work.env, "num_envs": work.envs, "action_mask": work.is_masked}
    if work.is_vector:
        env = {"entry_point": "works:vector_cartpole", "num_envs": work.envs}
    agent = {"kind": work.agent, "lr": LR, "gamma": GAMMA, "batch_size": work.batch}
    agent |= {"hidden": list(work.hidden), "activation": "relu"}
    agent |= {"scale_rewards": False} if work.agent != "soft_q" else {}  # as the peers
    length = STRETCHES * work.steps
    pace = {"steps": length, "checkpoint_every": length, "threads": threads, "device": "cpu"}
    env["normalize"] = False  # as the peers
    spec = {"env": env, "agent": agent, "train": pace, "log": {"every": work.steps}}
    if work.agent == "ppo":
        agent |= {"rollout_steps": work.rollout, "epochs": work.epochs}
        agent |= {"memory": {"kind": "lstm", "size": work.lstm}} if work.lstm else {}
    else:
        pace |= {"warmup_steps": WARMUP, "warmup_hold": 1, "update_every": work.update_every}
        pace["updates_per_step"] = 1 / work.update_every
        spec["buffer"] = {"capacity": work.capacity}
    if work.agent == "dqn":
        agent |= {"double": False, "loss": "huber", "target_every": TARGET_EVERY}
        agent["max_grad_norm"] = 10
        agent |= {"epsilon": 0.05} | ({"encoder": "cnn"} if "Frames" in work.env else {})
    if work.agent == "td3":
        agent |= {"noise": NOISE, "noise_decay": 1}
    if work.agent == "soft_q":
        manual = Path(__file__).parents[1] / "docs" / "extending.md"
        exec(re.search(r"```python\n(.*?)```", manual.read_text(), re.S)[1], globals())
    with tempfile.TemporaryDirectory() as folder:
        train(spec | {"eval": {"episodes": 0}}, out=Path(folder, "run"), callbacks=[Pausing()])


def link_openblas() -> None:
    """Have RLtools find OpenBLAS as the system's BLAS. On AMD it can be twice as quick as MKL."""
    for name in BLAS_SETTINGS:  # which would hold it to older instructions
        os.environ.pop(name, None)
    os.environ["RL_TOOLS_DISABLE_MKL"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import rltools
    import scipy_openblas32 as openblas

    libraries, link = Path(openblas.get_lib_dir()), Path(rltools.CACHE_PATH, "openblas/libblas.so")
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(libraries / f"lib{openblas.get_library()}.so")
    flags = [f"-I{openblas.get_include_dir()}", f"-L{link.parent}", f"-Wl,-rpath,{libraries}"]
    flags += [f"-Dcblas_{name}=scipy_cblas_{name}" for name in ("sgemm", "dgemm")]
    os.environ["RL_TOOLS_COMPILER"] = shlex.join(["c++", *flags])


def rltools(work: Work, pause: Pause, blas: str) -> None:
    if blas == "OpenBLAS":
        link_openblas()
    import rltools

    def make() -> gym.Env:
        """It takes no other bounds. They are declared, as a wrapper would cost it time."""
        env = gym.make(work.env, disable_env_checker=True)
        env.unwrapped.action_space = gym.spaces.Box(-1, 1, env.action_space.shape)
        return env

    folder = Path(__file__).with_name("rltools_pendulum")
    compiled = {"path": str(folder), "action_dim": 1, "observation_dim": 3}
    env = compiled if work.env == "rlbuf/Pendulum-v1" else make
    width, name = work.hidden[0], re.sub(r"\W", "", f"{work.env}_{work.hidden[0]}_{blas}")
    settings = {"ACTOR_HIDDEN_DIM": width, "CRITIC_HIDDEN_DIM": width, "GAMMA": GAMMA}
    settings |= {"OPTIMIZER_ALPHA": LR, "N_ENVIRONMENTS": work.envs}
    if work.agent == "ppo":
        settings |= {"ON_POLICY_RUNNER_STEPS_PER_ENV": work.rollout, "N_EPOCHS": work.epochs}
        settings |= {"BATCH_SIZE": work.batch, "ACTION_ENTROPY_COEFFICIENT": 0.0}
    else:
        settings |= {"ACTOR_BATCH_SIZE": work.batch, "CRITIC_BATCH_SIZE": work.batch}
        settings |= {"N_WARMUP_STEPS": WARMUP, "REPLAY_BUFFER_CAP": work.capacity}
    state = getattr(rltools, work.agent.upper())(
        env, interface_name=name, enable_evaluation=False, STEP_LIMIT=10**6, **settings
    ).State(0)
    while True:
        for _ in range(work.steps // (work.envs * work.rollout or 1)):
            state.step()
        pause()


def rejax(work: Work, pause: Pause) -> None:
    """A stretch is one call of its own `train`, compiled whole with gymnax's env."""
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_multi_thread_eigen=false")  # it has one core
    import jax
    import rejax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    settings = {"learning_rate": LR, "gamma": GAMMA, "num_envs": work.envs}
    settings |= {"total_timesteps": work.steps, "eval_freq": work.steps}
    network = {"activation": "relu"}
    if work.agent == "ppo":
        settings |= {"num_steps": work.rollout, "num_epochs": work.epochs, "ent_coef": 0.0}
        settings["num_minibatches"] = work.envs * work.rollout // work.batch
        network["hidden_layer_sizes"] = work.hidden
    else:
        settings |= {"batch_size": work.batch, "buffer_size": work.capacity, "fill_buffer": WARMUP}
        settings["hidden_layer_sizes"] = work.hidden
    algorithm = getattr(rejax, work.agent.upper()).create(
        env=work.env.removeprefix("rlbuf/"), agent_kwargs=network, **settings
    )
    algorithm = algorithm.replace(eval_callback=lambda *_: (), skip_initial_evaluation=True)
    state = algorithm.init_state(jax.random.PRNGKey(0))
    stretch = jax.jit(lambda state: algorithm.train(train_state=state)[0])
    while True:
        state = jax.block_until_ready(stretch(state))
        pause()


def small_convolutions() -> type:
    """The network that rlbuf gives a small image."""
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
    from torch import nn

    class Small(BaseFeaturesExtractor):
        def __init__(self, space: gym.Space) -> None:
            super().__init__(space, 32 * 5 * 5)
            first, second = nn.Conv2d(4, 16, 3, 1, 1), nn.Conv2d(16, 32, 3, 2, 1)
            self.forward = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), nn.Flatten()).forward

    return Small


def baselines(work: Work, pause: Pause, package: str) -> None:
    """Stable-Baselines3, or a library with its interface."""
    import torch
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.noise import NormalActionNoise

    torch.set_num_threads(1)
    library, name, policy = __import__(package), work.agent.upper(), "MlpPolicy"
    network, settings = {"net_arch": list(work.hidden)}, {}
    if work.agent == "ppo":
        settings = {"n_steps": work.rollout, "n_epochs": work.epochs}
        relu = __import__("flax.linen").linen.relu if package == "sbx" else torch.nn.ReLU
        network["activation_fn"] = relu
    else:
        settings = {"learning_starts": WARMUP, "train_freq": work.update_every}
        settings["buffer_size"] = work.capacity
    if work.agent == "dqn":
        settings |= {"target_update_interval": TARGET_EVERY * work.update_every}
        settings |= {"exploration_initial_eps": 0.05}
    if work.agent == "td3":
        settings["action_noise"] = NormalActionNoise(np.zeros(1), np.full(1, NOISE))
    if work.env == "LargeFrames-v0":  # whose layer of 512 is part of its extractor
        policy, network = "CnnPolicy", {"net_arch": []}
    if work.env == "SmallFrames-v0":
        policy, network["features_extractor_class"] = "CnnPolicy", small_convolutions()
    if work.is_masked:
        name, policy = "MaskablePPO", "MultiInputPolicy"
    if work.lstm:
        name, policy = "RecurrentPPO", "MlpLstmPolicy"
        network |= {"lstm_hidden_size": work.lstm, "shared_lstm": True, "enable_critic_lstm": False}

    def make() -> gym.Env:
        return gym.make("rlbuf.envs:" * work.is_masked + work.env, disable_env_checker=True)

    model = getattr(library, name)(
        policy, make_vec_env(make, work.envs), learning_rate=LR, gamma=GAMMA,
        batch_size=work.batch, policy_kwargs=network, seed=0, device="cpu", **settings,
    )  # fmt: skip
    while True:
        model.learn(work.steps, reset_num_timesteps=False)
        pause()


def main(library: str, title: str) -> None:
    work, answers, began = WORKS[title], os.fdopen(os.dup(1), "w"), time.perf_counter()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # libraries print, from C++ too
    warnings.simplefilter("ignore")
    threads = 2 if library == "rlbuf" and ONE_THREAD in work.peers else 1
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[:2][-1:] if library == OTHER_CORE else cores[:threads])

    def pause() -> None:
        nonlocal began
        print(time.perf_counter() - began, file=answers, flush=True)
        if not sys.stdin.readline():
            raise SystemExit
        began = time.perf_counter()

    packages = {
        "SBX": "sbx",
        "Stable-Baselines3": "stable_baselines3",
        "sb3-contrib": "sb3_contrib",
    }
    with contextlib.suppress(SystemExit):
        if library in packages:
            baselines(work, pause, packages[library])
        elif library in RLTOOLS:
            rltools(work, pause, library.split()[-1])
        elif library == "Rejax":
            rejax(work, pause)
        else:
            rlbuf(replace(work, agent="dqn") if library == "our dqn" else work, pause, threads)


if __name__ == "__main__":
    main(*sys.argv[1:])
