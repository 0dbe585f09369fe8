import pytest

from podwire.kube import objects, resources
from podwire.schemas import log
from podwire.settings import loading
from podwire.watcher.intake import Intake
from podwire.watcher.known import Known
from podwire.watcher.news import Changed, ListEnded, ListStarted, Watch
from podwire.watcher.translator import Translator

PODS = Watch(resources.PODS, objects.Pod)
LISTED = {100: ListStarted(""), 200: ListEnded("7")}


class NothingToRead:
    def read_owners(self):
        return []


@pytest.mark.parametrize(
    ("history", "since"),
    [
        (LISTED, 100),
        (LISTED | {300: Changed([], "8", in_step=True)}, 300),
        (LISTED | {300: Changed([], "8", in_step=True), 800: Changed([], "9", in_step=False)}, 300),
    ],
    ids=["a slow list", "a live change", "part of a backlog"],
)
def test_a_gap_starts_where_the_watch_was_last_known_to_be_current(history, since):
    translator = Translator(loading.from_mapping({}), Known(), "default/all", "ignored")
    intake = Intake(translator, NothingToRead(), "", "")

    for translator.now, news in (history | {900: ListStarted("expired")}).items():
        records = intake.apply([(PODS, news)], in_step=True)

    assert records == [("default/all", log.Gap(900, "default/all", since, "pods", "expired"))]
