import pytest

from podwire.bus import properties
from podwire.errors import BadInput
from podwire.settings.model import BusSettings


def resolve(tmp_path, text, **settings):
    (tmp_path / "kafka.conf").write_text(text)
    return properties.resolve(BusSettings(properties_file=str(tmp_path / "kafka.conf"), **settings))


def test_the_settings_beat_the_file(tmp_path):
    text = "# Ours.\n\nbootstrap.servers = file:9092\nsasl.password=a=b\nclient.id=file\n"

    found = resolve(tmp_path, text, brokers="flag:9092", properties={"client.id": "own"})

    assert found == {"bootstrap.servers": "flag:9092", "sasl.password": "a=b", "client.id": "own"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [("\n", "holds no Kafka property"), ("a=b\nhunter2", "line 2"), ("client.id=x", "no broker")],
)
def test_a_file_that_cannot_be_what_was_meant_is_refused_and_not_quoted(tmp_path, text, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        resolve(tmp_path, text)
    assert "hunter2" not in str(refusal.value)
