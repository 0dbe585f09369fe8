"""How watchers of one name choose the one that publishes."""

from podwire.settings.values import Section


class ElectionSettings(Section, frozen=True):
    namespace: str = ""
