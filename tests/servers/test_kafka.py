import uuid

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic


def test_read_committed_sees_only_committed_transactions(kafka):
    name = f"transactions-{uuid.uuid4()}"
    connection = {"bootstrap.servers": kafka.bootstrap}
    admin = AdminClient(connection)
    admin.create_topics([NewTopic(name, 1)])[name].result(30)

    producer = Producer(connection | {"transactional.id": name})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(name, b"aborted")
    assert producer.flush(30) == 0
    producer.abort_transaction(30)
    producer.begin_transaction()
    producer.produce(name, b"committed")
    producer.commit_transaction(30)

    settings = connection | {"group.id": name, "isolation.level": "read_committed"}
    with Consumer(settings) as consumer:
        consumer.assign([TopicPartition(name, 0, OFFSET_BEGINNING)])
        first = consumer.poll(30)
    assert (first.offset(), first.value()) == (2, b"committed")  # after the abort marker
