"""Faults of podwire's processes and of its bus. Each returns whether it took effect."""

import contextlib
import errno
import os
import signal
import sqlite3
import time

from confluent_kafka import Consumer, KafkaException, TopicPartition

from podwire.consumers import registry
from podwire.schemas import topics
from tests import waiting
from tests.chaos import ledger, receiver

# Past the Lease and a group's session, 10 s each, and past a transaction's 15 s.
_FREEZE_SECONDS = (18, 25)
_STALL_SECONDS = (7, 10)


def kill(trial, chance, role, number=signal.SIGKILL):
    """The replica that is working, some time after it was seen to be."""
    replica = trial.roles.trap(role, "before", 0)
    time.sleep(chance.uniform(0, 2))
    return replica and replica.end(number)


def kill_starting(trial, chance, role):
    """Twice, so that the second blow falls while it starts, lists or restores its state."""
    replica = trial.roles.trap(role, "before", "SIGKILL")
    time.sleep(chance.uniform(2, 14))
    return replica and sum(one.end(signal.SIGKILL) for one in trial.roles.of(role))


def kill_at(trial, chance, role, step):
    return trial.roles.trap(role, step, "SIGKILL")


def freeze_at(trial, chance, role, step):
    if replica := trial.roles.trap(role, step, "SIGSTOP"):
        time.sleep(chance.uniform(*_FREEZE_SECONDS))
        return replica.send(signal.SIGCONT)
    return False


def rebalance(trial, chance, role):
    """A second member joins or leaves while one has a transaction open."""
    second = trial.roles.of(role)[1]
    if not trial.roles.trap(role, "produced", chance.uniform(4, 8)):
        return False
    second.wanted = not second.wanted
    if not second.wanted:
        second.end(signal.SIGTERM)
    time.sleep(8)
    return True


def skew_clocks(trial, chance):
    """One watcher's clock is ahead and the other's behind, and each leads in turn."""
    seconds, watchers = chance.choice([30, 300, 7200]), trial.roles.of("watcher")
    skew = ledger.Skew(time.time(), float("inf"))
    trial.ledger.skews.append(skew)
    led = set()
    for signs in ((1, -1), (0, 0)):
        for watcher, sign in zip(watchers, signs, strict=True):
            watcher.environment["CHAOS_SKEW"] = str(sign * seconds)
            watcher.end(signal.SIGTERM)
        for _ in watchers if signs[0] else ():
            if leader := trial.roles.trap("watcher", "before", 0):
                time.sleep(6)
                led.add(leader)
                leader.end(signal.SIGTERM)
    skew.end = time.time()
    return len(led) == len(watchers)


def read_again(trial, chance, role):
    """The group's offsets are set back to the start, so that it is given old records."""
    site = trial.site
    prefix, parts = site.settings.bus.prefix, range(site.settings.bus.partitions)
    with contextlib.ExitStack() as stack:
        for replica in trial.roles.of(role):
            stack.enter_context(replica.stopped())
        group = prefix + registry.CONSUMERS[chance.choice(trial.consumers[role])].group(
            site.settings
        )
        starts = [TopicPartition(prefix + topics.POD_EVENTS.name, part, 0) for part in parts]
        # Not an admin client, whose calls for groups can crash while a broker is down.
        config = {"bootstrap.servers": site.brokers, "group.id": group, "log_level": 0}
        consumer = Consumer(config | {"session.timeout.ms": 5000, "enable.auto.commit": False})
        stack.callback(consumer.close)
        for _ in range(10):  # A member that was killed stays in the group for its session.
            with contextlib.suppress(KafkaException):
                done = consumer.commit(offsets=starts, asynchronous=False)
                if not any(part.error for part in done):
                    return True
            time.sleep(2)
    return False


def kill_brokers(trial, chance, count, seconds):
    brokers = chance.sample(trial.kafka.brokers, count)
    for broker in brokers:
        broker.kill()
    time.sleep(chance.uniform(*seconds))
    for broker in brokers:
        broker.start()
    trial.kafka.await_whole()
    return True


def freeze_broker(trial, chance):
    with chance.choice(trial.kafka.brokers).frozen():
        time.sleep(chance.uniform(3, 20))
    trial.kafka.await_whole()
    return True


def stall_kafka(trial, chance):
    with contextlib.ExitStack() as stack:
        for broker in trial.kafka.brokers:
            stack.enter_context(broker.frozen())
        time.sleep(chance.uniform(*_STALL_SECONDS))
    trial.kafka.await_whole()
    return True


def stall_embedded_bus(trial, chance):
    """Another program holds the database's write lock."""
    other = sqlite3.connect(trial.site.data_dir / "bus.db", timeout=60, isolation_level=None)
    with contextlib.closing(other), contextlib.suppress(sqlite3.OperationalError):
        other.execute("BEGIN IMMEDIATE")
        time.sleep(chance.uniform(*_STALL_SECONDS))
        return True
    return False


def trickle(trial, chance, part):
    """The endpoint sends a byte a second, for long enough that events may be given up."""
    endpoint = trial.site.receiver
    endpoint.hang_ups.clear()
    endpoint.trickles = part
    with contextlib.suppress(AssertionError):
        waiting.until(lambda: endpoint.hang_ups, 75)
        time.sleep(chance.uniform(1, 4) * receiver.TIMEOUT_SECONDS)
    endpoint.trickles = ""
    if not all(endpoint.hang_ups):
        trial.findings.add("held back", f"a webhook waited 15 timeouts for trickling {part}")
    return bool(endpoint.hang_ups)


def fill_disk(trial, chance):
    """The bus has a small file system of its own. Space that it had set aside goes first."""
    assert os.path.ismount(trial.site.data_dir)
    ballast = trial.site.data_dir / "ballast"
    complaints = trial.site.logs().count("full")
    deadline = time.monotonic() + 60
    with ballast.open("wb", buffering=0) as file:
        while (bit := trial.site.logs().count("full") > complaints) is False:
            if time.monotonic() > deadline:
                break
            try:
                while file.write(bytes(1 << 20)):
                    pass
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            time.sleep(0.5)
        time.sleep(chance.uniform(3, 10))
    ballast.unlink()
    return bit
