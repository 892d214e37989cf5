"""The algorithms, as typed configs: `canter.train(canter.algos.SAC(gamma=0.98), ...)`."""

from canter.algos.actor_critic.crossq import CrossQ
from canter.algos.actor_critic.d4pg import D4PG
from canter.algos.actor_critic.ddpg import DDPG
from canter.algos.actor_critic.discrete_sac import DiscreteSAC
from canter.algos.actor_critic.pdqn import PDQN
from canter.algos.actor_critic.sac import SAC
from canter.algos.actor_critic.sqil_sac import SQILSAC
from canter.algos.actor_critic.td3 import TD3
from canter.algos.actor_critic.td3_vae import TD3VAE
from canter.algos.actor_critic.tqc import TQC
from canter.algos.model_based.dreamer import Dreamer
from canter.algos.model_based.mbsac import MBSAC
from canter.algos.model_based.stevesac import STEVESAC
from canter.algos.multi_agent.atoc import ATOC
from canter.algos.multi_agent.collaq import CollaQ
from canter.algos.multi_agent.coma import COMA
from canter.algos.multi_agent.happo import HAPPO
from canter.algos.multi_agent.ippo import IPPO
from canter.algos.multi_agent.jrpo import JRPO
from canter.algos.multi_agent.maddpg import MADDPG
from canter.algos.multi_agent.madqn import MADQN
from canter.algos.multi_agent.mappo import MAPPO
from canter.algos.multi_agent.masac import MASAC
from canter.algos.multi_agent.mat import MAT
from canter.algos.multi_agent.qmix import QMIX
from canter.algos.multi_agent.qtran import QTRAN
from canter.algos.multi_agent.vdn import VDN
from canter.algos.multi_agent.wqmix import WQMIX
from canter.algos.offline.bc import BC
from canter.algos.offline.bcq import BCQ
from canter.algos.offline.cql import CQL
from canter.algos.offline.crr import CRR
from canter.algos.offline.discrete_cql import DiscreteCQL
from canter.algos.offline.dt import DT
from canter.algos.offline.edac import EDAC
from canter.algos.offline.ibc import IBC
from canter.algos.offline.iql import IQL
from canter.algos.offline.pd import PD
from canter.algos.offline.td3_bc import TD3BC
from canter.algos.offline.vae_bc import VAEBC
from canter.algos.policy_gradient.a2c import A2C
from canter.algos.policy_gradient.acer import ACER
from canter.algos.policy_gradient.gail import GAIL
from canter.algos.policy_gradient.impala import IMPALA
from canter.algos.policy_gradient.pg import PG
from canter.algos.policy_gradient.ppg import PPG
from canter.algos.policy_gradient.ppg_offpolicy import PPGOffPolicy
from canter.algos.policy_gradient.ppo import PPO
from canter.algos.policy_gradient.ppo_offpolicy import PPOOffPolicy
from canter.algos.policy_gradient.ppo_pg import PPOPG
from canter.algos.policy_gradient.ppo_stdim import PPOSTDIM
from canter.algos.policy_gradient.prompt_pg import PromptPG
from canter.algos.policy_gradient.trpo import TRPO
from canter.algos.recurrent.ngu import NGU
from canter.algos.recurrent.r2d2 import R2D2
from canter.algos.recurrent.r2d2_gtrxl import R2D2GTrXL
from canter.algos.recurrent.r2d3 import R2D3
from canter.algos.safe.bc_safe import BCSafe
from canter.algos.safe.bcq_lag import BCQLag
from canter.algos.safe.c_crr import CCRR
from canter.algos.safe.coptidice import COptiDICE
from canter.algos.safe.cpo import CPO
from canter.algos.safe.ddpg_lag import DDPGLag
from canter.algos.safe.focops import FOCOPS
from canter.algos.safe.mappo_lag import MAPPOLag
from canter.algos.safe.ppo_lag import PPOLag
from canter.algos.safe.ppo_pid import PPOPID
from canter.algos.safe.sac_lag import SACLag
from canter.algos.safe.sac_pid import SACPID
from canter.algos.safe.td3_lag import TD3Lag
from canter.algos.safe.td3_pid import TD3PID
from canter.algos.safe.trpo_lag import TRPOLag
from canter.algos.safe.trpo_pid import TRPOPID
from canter.algos.value.bdq import BDQ
from canter.algos.value.c51 import C51
from canter.algos.value.dqfd import DQfD
from canter.algos.value.dqn import DQN
from canter.algos.value.dqn_stdim import DQNSTDIM
from canter.algos.value.fqf import FQF
from canter.algos.value.iqn import IQN
from canter.algos.value.mdqn import MDQN
from canter.algos.value.pqn import PQN
from canter.algos.value.qrdqn import QRDQN
from canter.algos.value.rainbow import Rainbow
from canter.algos.value.sql import SQL
from canter.algos.value.sqn import SQN

__all__ = [
    "A2C",
    "ACER",
    "ATOC",
    "BC",
    "BCQ",
    "BDQ",
    "C51",
    "CCRR",
    "COMA",
    "CPO",
    "CQL",
    "CRR",
    "D4PG",
    "DDPG",
    "DQN",
    "DQNSTDIM",
    "DT",
    "EDAC",
    "FOCOPS",
    "FQF",
    "GAIL",
    "HAPPO",
    "IBC",
    "IMPALA",
    "IPPO",
    "IQL",
    "IQN",
    "JRPO",
    "MADDPG",
    "MADQN",
    "MAPPO",
    "MASAC",
    "MAT",
    "MBSAC",
    "MDQN",
    "NGU",
    "PD",
    "PDQN",
    "PG",
    "PPG",
    "PPO",
    "PPOPG",
    "PPOPID",
    "PPOSTDIM",
    "PQN",
    "QMIX",
    "QRDQN",
    "QTRAN",
    "R2D2",
    "R2D3",
    "SAC",
    "SACPID",
    "SQILSAC",
    "SQL",
    "SQN",
    "STEVESAC",
    "TD3",
    "TD3BC",
    "TD3PID",
    "TD3VAE",
    "TQC",
    "TRPO",
    "TRPOPID",
    "VAEBC",
    "VDN",
    "WQMIX",
    "BCQLag",
    "BCSafe",
    "COptiDICE",
    "CollaQ",
    "CrossQ",
    "DDPGLag",
    "DQfD",
    "DiscreteCQL",
    "DiscreteSAC",
    "Dreamer",
    "MAPPOLag",
    "PPGOffPolicy",
    "PPOLag",
    "PPOOffPolicy",
    "PromptPG",
    "R2D2GTrXL",
    "Rainbow",
    "SACLag",
    "TD3Lag",
    "TRPOLag",
]
