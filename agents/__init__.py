"""The learning rules. An agent never sees a buffer, an env or a file."""

from .abilities import Abilities
from .acting import Policy
from .algorithms.bc import BC
from .algorithms.ddpg import DDPG, TD3
from .algorithms.ddpg_worker import DDPGWorker
from .algorithms.dqn import DQN
from .algorithms.iql import IQL
from .algorithms.ppo import PPO
from .algorithms.sac import SAC
from .algorithms.td7 import TD7
from .base import Agent, Context, Report
from .learning.cloning import with_cloning
from .learning.losses import regression_loss
from .learning.updates import compiled
from .log_settings import LogSettings, StateEncoder
from .network_factory import Head, Networks
from .networks.attention import SetAttention
from .networks.encoders import Encoder
from .networks.optim import Target
from .policy.choices import Choice, epsilon_greedy, noisy, softmax, squashed_gaussian
from .settings import Settings

__all__ = [
    "BC",
    "DDPG",
    "DQN",
    "IQL",
    "PPO",
    "SAC",
    "TD3",
    "TD7",
    "Abilities",
    "Agent",
    "Choice",
    "Context",
    "DDPGWorker",
    "Encoder",
    "Head",
    "LogSettings",
    "Networks",
    "Policy",
    "Report",
    "SetAttention",
    "Settings",
    "StateEncoder",
    "Target",
    "compiled",
    "epsilon_greedy",
    "noisy",
    "regression_loss",
    "softmax",
    "squashed_gaussian",
    "with_cloning",
]
