"""The learning rules. An agent never sees a buffer, an env or a file."""

from .base import Agent, Context, LogSettings, Report, Settings
from .bc import BC
from .ddpg import DDPG, TD3
from .ddpg_worker import DDPGWorker
from .dqn import DQN
from .nn.history import StateEncoder
from .nn.optim import Target
from .ppo import PPO
from .sac import SAC

__all__ = [
    "BC",
    "DDPG",
    "DQN",
    "PPO",
    "SAC",
    "TD3",
    "Agent",
    "Context",
    "DDPGWorker",
    "LogSettings",
    "Report",
    "Settings",
    "StateEncoder",
    "Target",
]
