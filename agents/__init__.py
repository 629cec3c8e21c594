"""The learning rules. An agent never sees a buffer, an env or a file."""

from .base import Agent, Context, Report
from .bc import BC
from .ddpg import DDPG, TD3
from .ddpg_worker import DDPGWorker
from .dqn import DQN
from .iql import IQL
from .log_settings import LogSettings, StateEncoder
from .losses import regression_loss, with_cloning
from .networks import Head, Networks
from .nn.attention import SetAttention
from .nn.encoders import Encoder
from .nn.optim import Target
from .policy import Policy
from .ppo import PPO
from .sac import SAC
from .settings import Settings
from .td7 import TD7
from .updates import compiled

__all__ = [
    "BC",
    "DDPG",
    "DQN",
    "IQL",
    "PPO",
    "SAC",
    "TD3",
    "TD7",
    "Agent",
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
    "regression_loss",
    "with_cloning",
]
