"""The suite, and how a policy is scored on it. Peers use it too, without Canter installed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym

from suite import public
from suite.applied import (
    battery,
    blender,
    boilers,
    call_centres,
    campaign,
    chillers,
    fares,
    freighter,
    heat_pump,
    infusion,
    irrigation,
    kiln,
    press,
    promotions,
    reservoir,
    sourcing,
    stockroom,
    tickets,
    workshop,
)

EVALUATION_SEED, EVALUATION_EPISODES = 1_000_000, 100


@dataclass(frozen=True)
class Task:
    about: str
    env: str | Callable[[], gym.Env]
    script: Callable[[Any, dict], Any]
    continuous: bool = False
    cost_limit: float | None = None
    multiple: int = 1  # of the usual steps, for every library alike
    form: str | None = None  # "team", "hybrid" or "text", which only some algorithms take

    @property
    def kind(self) -> str:
        actions = "continuous" if self.continuous else "discrete"
        return self.form or ("cost" if self.cost_limit else actions)

    def make(self) -> gym.Env:
        return gym.make(self.env) if isinstance(self.env, str) else self.env()


def _for_teams(name: str, about: str, env: Callable, script: Callable) -> dict[str, Task]:
    """The task with a few levels of its action, and with any amount."""
    smooth = partial(env, continuous=True), partial(script, continuous=True)
    return {
        name: Task(about, env, script, form="team"),
        f"{name}-smooth": Task(about, *smooth, continuous=True, form="team"),
    }


TUNING = {
    "cartpole": Task("CartPole-v1", "CartPole-v1", public.balance_pole),
    "acrobot": Task("Acrobot-v1", "Acrobot-v1", public.swing_acrobot),
    "mountain-car": Task("MountainCar-v0", "MountainCar-v0", public.rock_car, multiple=3),
    "lander": Task("LunarLander-v3", "LunarLander-v3", public.land, multiple=2),
    "room": Task("MiniGrid's Empty-Random-6x6", public.room, public.walk_to_goal),
    "pallets": Task(
        "Stock-keeping, by the pallet",
        partial(stockroom.Stockroom, pallets=True),
        stockroom.script_in_pallets,
    ),
    "workshop": Task("Scheduling jobs, with masks", workshop.Workshop, workshop.script),
    "pendulum": Task("Pendulum-v1", "Pendulum-v1", public.swing_pendulum, continuous=True),
    "hill-climb": Task(
        "MountainCarContinuous-v0",
        "MountainCarContinuous-v0",
        public.rock_car_gently,
        True,
        multiple=3,
    ),
    "stockroom": Task("Stock-keeping", stockroom.Stockroom, stockroom.script, continuous=True),
    "battery": Task(
        "Trading power, for 720 steps", battery.Battery, battery.script, continuous=True
    ),
    "motor": Task(
        "gym-electric-motor's series DC motor",
        public.motor,
        public.control_current,
        continuous=True,
    ),
    "heat-pump": Task(
        "Heating a house", heat_pump.HeatPump, heat_pump.script, True, heat_pump.COST_LIMIT
    ),
    "reservoir": Task(
        "Hydropower", reservoir.Reservoir, reservoir.script, True, reservoir.COST_LIMIT
    ),
    "campaign": Task(
        "Bidding for clicks", campaign.Campaign, campaign.script, cost_limit=campaign.COST_LIMIT
    ),
    "word-problems": Task("WordProblems-v0", "canter:WordProblems-v0", tickets.script, form="text"),
    "sourcing": Task("A supplier and an amount", sourcing.Sourcing, sourcing.script, form="hybrid"),
    "promotions": Task(
        "A channel and a discount", promotions.Promotions, promotions.script, form="hybrid"
    ),
}
# No default may be chosen by a result on these. One that has served for that moves up.
HELD_OUT = {
    "fares": Task("Pricing seats, for 30 steps", fares.Fares, fares.script),
    "cards": Task("POPGym's HigherLowerEasy", public.cards, public.guess_card),
    "blender": Task("A tank's level and temperature", blender.Blender, blender.script, True),
    "kiln": Task("Firing a kiln, in short steps", kiln.Kiln, kiln.script, True),
    "infusion": Task("Dosing a sedative", infusion.Infusion, infusion.script, True),
    "freighter": Task(
        "A ship's speed", freighter.Freighter, freighter.script, True, freighter.COST_LIMIT
    ),
    "press": Task("Servicing a press", press.Press, press.script, cost_limit=press.COST_LIMIT),
    "irrigation": Task(
        "A field and a depth of water", irrigation.Irrigation, irrigation.script, form="hybrid"
    ),
    "boilers": Task("A boiler and its output", boilers.Boilers, boilers.script, form="hybrid"),
    "tickets": Task("Examples for routing tickets", tickets.tickets, tickets.script, form="text"),
    **_for_teams("chillers", "Three chillers share a load", chillers.Chillers, chillers.script),
    **_for_teams(
        "calls", "Staffing three call centres", call_centres.CallCentres, call_centres.script
    ),
    "chillers-worn": Task(
        "The chillers, with wear",
        chillers.WornChillers,
        chillers.sparing_script,
        cost_limit=chillers.WEAR_LIMIT,
        form="team",
    ),
    "calls-agency": Task(
        "The call centres, with agency staff",
        call_centres.AgencyCallCentres,
        call_centres.sparing_script,
        cost_limit=call_centres.AGENCY_LIMIT,
        form="team",
    ),
}
TASKS = TUNING | HELD_OUT


def play(
    task: Task,
    act: Callable[[Any, dict], Any] | None,
    episodes: int = EVALUATION_EPISODES,
    seed: int = EVALUATION_SEED,
) -> dict[str, float]:
    """The mean return and cost of an episode. Without `act`, legal actions are drawn at random."""
    env, earned, spent = task.make(), 0.0, 0.0
    if task.form == "team":
        return _play_team(env, act, episodes, seed)
    env.action_space.seed(seed)
    for episode in range(episodes):
        (obs, info), over = env.reset(seed=seed + episode), False
        while not over:
            action = act(obs, info) if act else env.action_space.sample(info.get("action_mask"))
            obs, reward, terminated, truncated, info = env.step(action)
            earned, spent = earned + reward, spent + info.get("cost", 0)
            over = terminated or truncated
    return {"return": float(earned / episodes), "cost": float(spent / episodes)}


def _play_team(env: Any, act: Callable[[Any, dict], Any] | None, episodes: int, seed: int) -> dict:
    """Return the mean return and cost of an agent."""
    earned = spent = 0.0
    env.action_space(env.possible_agents[0]).seed(seed)  # which they share
    for episode in range(episodes):
        obs, info = env.reset(seed=seed + episode)
        while env.agents:
            actions = act(obs, info) if act else {a: env.action_space(a).sample() for a in obs}
            obs, rewards, *_, info = env.step(actions)
            earned += sum(rewards.values()) / len(rewards)
            spent += sum(own.get("cost", 0) for own in info.values()) / len(info)
    return {"return": float(earned / episodes), "cost": float(spent / episodes)}
