"""Makes Kafka commit part of a transaction, with a plain producer and no podwire.

The coordinator is killed with a commit that its followers lack. On its restart it sends the commit
markers, and the follower that replaces it lets the same transaction time out. The producer repeats
its commit throughout, as podwire does. It exits 1 if only some partitions show the record.
"""

import argparse
import contextlib
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests import waiting
from tests.servers.kafka_cluster import SIZE, KafkaCluster

_TOPIC = "transaction"
_TRANSACTIONAL_ID = "b"  # Its hash is even, so it is on partition 0 of __transaction_state.
_FETCH_WAIT_SECONDS = 0.8  # A follower's last fetch is answered after 0.5 s.
_COMMIT_SECONDS = 120


def produce_to_every_broker(client, timeout_seconds):
    nodes = list(range(SIZE))
    replicas = [nodes[leader:] + nodes[:leader] for leader in nodes]
    admin = AdminClient(client)
    admin.create_topics([NewTopic(_TOPIC, SIZE, replica_assignment=replicas)])[_TOPIC].result()
    own = {"transactional.id": _TRANSACTIONAL_ID, "transaction.timeout.ms": timeout_seconds * 1000}
    producer = Producer(client | own)
    producer.init_transactions(60)
    producer.begin_transaction()
    for partition in nodes:
        producer.produce(_TOPIC, b"record", partition=partition)
    assert not producer.flush(30)
    return producer


def crash_within_commit(kafka, client, producer, keeps_quorum, down_seconds):
    """The commit's error, if it has one."""
    kafka.await_whole()
    state = AdminClient(client).list_topics(timeout=20).topics["__transaction_state"].partitions[0]
    coordinator = kafka.brokers[state.leader]
    followers = [kafka.brokers[node] for node in state.replicas if node != state.leader]
    killed = [coordinator] if keeps_quorum else [coordinator, followers[-1]]
    with ThreadPoolExecutor(1) as pool:
        with contextlib.ExitStack() as frozen:
            for follower in followers:
                if follower in killed:
                    follower.kill()
                else:
                    frozen.enter_context(follower.frozen())
            time.sleep(_FETCH_WAIT_SECONDS)
            commit = pool.submit(producer.commit_transaction, _COMMIT_SECONDS)
            time.sleep(0.5)
            coordinator.kill()
        time.sleep(down_seconds)
        for broker in killed:
            broker.start()
            time.sleep(2)
        kafka.await_whole()
        return commit.exception()


def committed_partitions(client):
    """Waits until every partition has a marker, which takes the offset after the record."""
    consumer = Consumer(client | {"group.id": "reader", "isolation.level": "read_committed"})
    partitions = [TopicPartition(_TOPIC, number, 0) for number in range(SIZE)]
    with contextlib.closing(consumer):
        waiting.until(
            lambda: all(consumer.get_watermark_offsets(one, 20)[1] > 1 for one in partitions), 120
        )
        consumer.assign(partitions)
        return [one.partition() for one in consumer.consume(SIZE, 10) if not one.error()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep-quorum", action="store_true", help="kill only the coordinator")
    parser.add_argument("--down", type=float, default=15, help="seconds before the restart")
    parser.add_argument("--timeout", type=int, default=15, help="the transaction's, in seconds")
    options = parser.parse_args()
    with KafkaCluster() as kafka:
        client = {"bootstrap.servers": kafka.bootstrap, "log_level": 0}
        producer = produce_to_every_broker(client, options.timeout)
        error = crash_within_commit(kafka, client, producer, options.keep_quorum, options.down)
        committed = committed_partitions(client)
    print(f"committed on {len(committed)} of {SIZE} partitions; the commit's error: {error}")
    return 0 if len(committed) in (0, SIZE) else 1


if __name__ == "__main__":
    sys.exit(main())
