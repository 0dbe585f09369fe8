import json

import jsonschema
import yaml

from podwire.bus import base
from podwire.schemas import topics
from scripts import asyncapi, generate
from tests.builders import exited, pod
from tests.story import Story

FILE = generate.ROOT / asyncapi.DOCUMENT
CHANNELS = yaml.safe_load(FILE.read_text())["channels"]


def test_every_public_topic_refers_to_its_schema():
    assert list(CHANNELS) == list(topics.PUBLIC)
    for name, topic in topics.PUBLIC.items():
        reference = CHANNELS[name]["messages"][name]["payload"]["schema"]["$ref"]
        schema = json.loads((FILE.parent / reference).read_text())
        names = [branch["name"] for branch in (schema if isinstance(schema, list) else [schema])]
        assert names == [record.__name__ for record in topic.records]


def test_real_headers_are_the_documented_ones():
    story = Story().see(pod(containers={"main": exited(1)})).wait(30)
    for record in (*story.published, *(record for _, record in story.log)):
        sent = base.outgoing("default/batch/podwire/run", record)
        headers = {k: v.decode() if isinstance(v, bytes) else v for k, v in sent.headers}
        documented = CHANNELS[sent.topic.name]["messages"][sent.topic.name]["headers"]
        jsonschema.validate(headers, documented | {"additionalProperties": False})
