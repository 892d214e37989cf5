"""The algorithms, as typed configs: `canter.train(canter.algos.SAC(gamma=0.98), ...)`."""

from canter.algos.control.sac import SAC
from canter.algos.policy.ppo import PPO
from canter.algos.value.dqn import DQN

__all__ = ["DQN", "PPO", "SAC"]
