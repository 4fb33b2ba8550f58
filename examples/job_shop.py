"""A job shop in SimPy. Whenever a machine is free, the agent picks the kind of job it takes."""

import gymnasium as gym
import numpy as np
import simpy

ROUTES = [(0, 1, 2), (1, 0, 2), (2, 1, 0), (0, 2, 1)]
MINUTES = np.array([[2, 9, 3], [10, 2, 4], [3, 4, 11], [8, 7, 3]])  # By kind and machine.
COST_OF_A_MINUTE = np.array([3, 1, 2, 1])  # For as long as a job is in the shop.
KINDS, MACHINES = MINUTES.shape


class JobShop:
    observation_space = gym.spaces.Dict(
        machine=gym.spaces.Discrete(MACHINES),
        queued=gym.spaces.Box(0, np.inf, (MACHINES, KINDS)),
        waited=gym.spaces.Box(0, np.inf, (KINDS,)),
    )
    action_space = gym.spaces.Discrete(KINDS)

    def __init__(self, jobs=40, minutes_between=5.0):
        self.jobs, self.minutes_between = jobs, minutes_between

    def run(self, agent, rng):
        shop, present = simpy.Environment(), np.zeros(KINDS)
        queues = [simpy.FilterStore(shop) for _ in range(MACHINES)]

        def arrivals():
            for kind in rng.integers(KINDS, size=self.jobs):
                present[kind] += 1
                queues[ROUTES[kind][0]].put((kind, shop.now))
                yield shop.timeout(rng.exponential(self.minutes_between))

        def machine(number):
            queue = queues[number]
            while True:
                waiting = [(yield queue.get()), *queue.items]
                kinds = [kind for kind, _ in waiting]
                queue.items[:] = waiting
                kind = kinds[0] if len(set(kinds)) == 1 else decide(number)
                del queue.items[kinds.index(kind)]
                yield shop.timeout(MINUTES[kind, number] * rng.uniform(0.7, 1.3))
                if later := ROUTES[kind][ROUTES[kind].index(number) + 1 :]:
                    queues[later[0]].put((kind, shop.now))
                else:
                    present[kind] -= 1

        def decide(number):
            queued, waited = np.zeros((MACHINES, KINDS)), np.zeros(KINDS)
            for place, queue in enumerate(queues):
                np.add.at(queued[place], [kind for kind, _ in queue.items], 1)
            for kind, since in reversed(queues[number].items):
                waited[kind] = shop.now - since
            obs = {"machine": number, "queued": queued, "waited": waited}
            return agent.act(obs, mask=queued[number] > 0, time=shop.now)

        shop.process(arrivals())
        for number in range(MACHINES):
            shop.process(machine(number))
        while shop.peek() < np.inf:
            agent.reward(-(shop.peek() - shop.now) * present @ COST_OF_A_MINUTE)
            shop.step()


def first_come_first_served(obs):
    return int(np.where(obs["queued"][obs["machine"]] > 0, obs["waited"], -1).argmax())
