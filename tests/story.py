"""Drives the real translator, codec and step with no bus and no clock."""

import orjson

from podwire.consumers import registry
from podwire.consumers.tracking.step import Step
from podwire.recordings import recording
from podwire.recordings.playback import Playback
from podwire.schemas import codec, log, status, topics
from podwire.settings import loading
from tests import builders


class Story:
    """Tell it what the cluster did, and read what was published."""

    def __init__(self, **settings):
        self.settings = loading.from_mapping(settings)
        self.log = []
        self.published = []
        self._playback = Playback(self.settings)
        self.step = Step(self.settings, [consumer.view for consumer in registry.STANDARD])

    def see(self, item, at=0, change="MODIFIED"):
        line = orjson.dumps(builders.event(item, at, change))
        for key, record in self._playback.play(recording.items(iter([line]), "a story")):
            self.append(key, record)
        return self

    def wait(self, until):
        for key, record in self._playback.ticks(builders.millis(until)):
            self.append(key, record)
        return self

    def append(self, key, record):
        """Put a record straight into the log, as a live watcher would a gap or a lost pod."""
        self.log.append((key, _through_avro(record)))
        assert self.step.apply(*self.log[-1]) == []
        self.published += [_through_avro(record) for _, record in self.step.take_published()]
        return self

    def of(self, kind):
        """What a replay would print: its end releases a verdict that is held back."""
        if self.step.state.held_attempts:
            last = self.log[-1][1]
            self.append(last.watcher, log.Tick(last.time, last.watcher, final=True))
        return self.so_far(kind)

    def so_far(self, kind):
        return [record for record in self.published if isinstance(record, kind)]

    def stage(self, pod=None):
        """The last stage-status, of that pod if one is named."""
        return [record for record in self.of(status.StageStatus) if pod in (None, record.pod)][-1]

    def run(self):
        return self.of(status.WorkflowStatus)[-1]

    def endings(self):
        return _endings(self.of(status.WorkflowStatus))

    def endings_so_far(self):
        return _endings(self.so_far(status.WorkflowStatus))


def _endings(runs):
    return [(run.phase, run.ended_by) for run in runs if run.ended_by]


def _through_avro(record):
    wire = codec.of(topics.OF_RECORD[type(record)])
    return wire.decode(*wire.split(record))
