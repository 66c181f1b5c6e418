"""Trains under seeded random kills, freezes and cut links. clients.py has the invariants."""

import collections
import random
import time
from contextlib import ExitStack

import hosts
import pytest
from clients import Counter, Model, Submitter, Trainer
from faults import HEARTBEAT_SECONDS, SERVERS, Cluster, choose_faults

MEMORY_SLACK_KIB = 4096
DESCRIPTOR_SLACK = 4
# A restart would hide a leak, so each server is spared from it for one half of the run.
MORTALS_BY_HALF = (("ps:1", "worker:1"), ("master", "ps:0", "worker:0"))


class Trial:
    def __init__(self, cluster, clients, seed):
        self.cluster, self.clients = cluster, clients
        self.random = random.Random(seed)
        self.tally = collections.Counter()
        self.history = collections.deque(maxlen=6)

    def check(self):
        self.cluster.check_alive()
        for client in self.clients:
            if client.failure:
                client.failure.add_note(f"{client.name} met this after {list(self.history)}")
                raise client.failure

    def await_clients(self, measure, gain=1):
        goals = {client: getattr(client, measure) + gain for client in self.clients}

        def laggards():
            self.check()
            return [client.name for client, goal in goals.items() if getattr(client, measure) < goal]

        hosts.wait_for(lambda: not laggards(), lambda: f"{laggards()} got stuck after {list(self.history)}")

    def strike(self, mortals):
        """Up to three blows, so that some hit a recovery. Some are over before a heartbeat can notice."""
        for _ in range(self.random.randint(1, 3)):
            faults = list(choose_faults(self.random, mortals))
            seconds = round(self.random.uniform(0, 2.5 * HEARTBEAT_SECONDS), 2)
            self.history.append((faults, seconds))
            with ExitStack() as stack:
                for kind, *victims in faults:
                    self.tally[kind] += 1
                    stack.enter_context(getattr(self.cluster, kind)(*victims))
                time.sleep(seconds)
            time.sleep(self.random.uniform(0, 0.2))
            self.check()
        self.await_clients("progress", self.random.randint(1, 30))

    def strike_for(self, mortals, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.strike(mortals)
        self.await_clients("rounds")

    def run_half(self, mortals, seconds):
        self.await_clients("rounds", 2)
        self.strike_for(mortals, seconds / 3)  # malloc keeps the pages that the first recoveries touch.
        before = {name: self.cluster.usage(name) for name in SERVERS if name not in mortals}
        self.strike_for(mortals, seconds * 2 / 3)

        after = {}

        def is_flat():
            self.check()
            after.update({name: self.cluster.usage(name) for name in before})
            return all(
                after[name][0] <= memory + MEMORY_SLACK_KIB and after[name][1] <= descriptors + DESCRIPTOR_SLACK
                for name, (memory, descriptors) in before.items()
            )

        hosts.wait_for(is_flat, lambda: f"KiB and descriptors grew from {before} to {after}")
        for name in before:
            print(
                f"{name}: {before[name][0]} to {after[name][0]} KiB, {before[name][1]} to {after[name][1]} descriptors"
            )


@pytest.fixture
def cluster(tmp_path, pytestconfig):
    with hosts.Processes() as processes:
        yield Cluster(processes, tmp_path, pytestconfig.getoption("server_flags").split())


def test_training_is_exact_and_memory_flat_whatever_fails(cluster, tmp_path, pytestconfig):
    seed, seconds = pytestconfig.getoption("seed"), pytestconfig.getoption("seconds")
    print(f"\nSeed {seed}, {seconds:g} s,", "a namespace for each server" if hosts.is_isolated else "on loopback")
    clients = [kind(cluster.target, Model(kind is Submitter), tmp_path) for kind in (Trainer, Counter, Submitter)]
    for client in clients:
        client.model.record(cluster.target)
    trial = Trial(cluster, clients, seed)
    try:
        for client in clients:
            client.start()
        for mortals in MORTALS_BY_HALF:
            trial.run_half(mortals, seconds / 2)
    finally:
        for client in clients:
            client.is_wanted = False
    for client in clients:
        client.join(hosts.TIMEOUT_SECONDS)
        print(f"{client.name}: {client.rounds} rounds, {client.recoveries} recoveries")
    trial.check()
    print("Faults:", ", ".join(f"{count} {kind}" for kind, count in trial.tally.most_common()))
    assert any(client.recoveries for client in clients), "no fault reached a client"
