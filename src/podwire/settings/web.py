"""Where the page listens, and who may read it."""

from podwire.settings.values import Section


class WebSettings(Section, frozen=True):
    listen: str = "127.0.0.1:8080"
    token: str = ""
    behind_proxy: bool = False
