"""Settings for subscribers outside podwire: the schema registry, and webhooks."""

from podwire.settings.values import Section


class RegistrySettings(Section, frozen=True):
    url: str = ""
    username: str = ""
    password: str = ""
    ca_file: str = ""


class Webhook(Section, frozen=True):
    name: str
    url: str
    secret_file: str = ""
