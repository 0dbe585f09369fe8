"""How a running role reports on itself."""

from typing import Literal

from podwire.settings.values import Section


class MonitoringSettings(Section, frozen=True):
    listen: str = ""
    log_format: Literal["text", "json"] = "text"
