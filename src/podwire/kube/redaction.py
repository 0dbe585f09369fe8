"""Takes secrets out of text that Kubernetes or a container wrote.

A pattern's groups are replaced, or its whole match if it has none.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from podwire.schemas import log
from podwire.settings.values import Pattern

MARK = "[redacted]"

# Well above what is kept of any message, so that a secret is never cut in two and then missed.
_MAX_SEARCHED = 16 << 10
# Each search may read to the end of the text, so their number is what bounds the time.
_MAX_MATCHES = 100
_QUOTED = r'(?:[^"\\]|\\.)*'

# These are nothing but credentials, so they are taken out of outputs too.
_CREDENTIALS = (
    r'://[^\s/:@"]*:([^\s/"]+)@',
    r'https?://([^\s/:@"]{16,})@',
    r"(?i:\b(?:bearer|basic) )([\w.~+/=-]{16,})",
    r"\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    r"\b((?:AKIA|ASIA)[0-9A-Z]{16}|(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-)[\w-]{20,})",
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----((?s:.*?))(?:-----END|$)",
)
_SECRET_WORD = (
    r"(?:password|passwd|secret|token|credentials?|(?:api|access|private|secret)[_-]?key)"
)
_IN_MESSAGES = (
    rf"""(?i:{_SECRET_WORD}|[?&]sig|signature)(?:=|["']: ?)(?:"([^"]+)|'([^']+)|([^\s"'&]+))""",
    r"(?i:(?:^|\s)password): (\S+)",
    rf"(?i:--[\w-]*{_SECRET_WORD}) ([^\s-]\S*)",
    # The kubelet and the runtime quote the commands of hooks, probes and containers.
    r"(?s:lifecycle hook \(\[(.*?)\]\) for Container)",
    r"(?s:command '(.*?)' exited with)",
    rf'command \\?"({_QUOTED})" timed out',
    rf'exec: "[^\s"]+ ({_QUOTED})"(?:: stat \S+ ((?s:.*)): no such file)?',
    rf'environment variable:? "[^="]*=({_QUOTED})"',
    # The API server quotes a value that it refuses, which can be a whole template.
    rf'\.(?:env|args|command)\[\d+\][\w.]*: \w+ value: "({_QUOTED})"',
    r"Invalid value: ((?:[\w.&*\[\]]*\{|\[)(?s:.*)[}\]])",
    r"pod updates may not change fields[^\n]*\n((?s:.*))",
)


class Redactor:
    def __init__(self, own: Sequence[Pattern] = ()) -> None:
        self._own = tuple(own)
        self._message = functools.lru_cache(maxsize=512)(self._search_message)

    def message(self, text: str, secrets: Iterable[str] = ()) -> str:
        """`secrets` are exact values to take out, such as those of the pod's env."""
        mark = log.TRUNCATED if len(text) > _MAX_SEARCHED else ""
        return self._message(_without(secrets, text[:_MAX_SEARCHED])) + mark

    def outputs(self, text: str, secrets: Sequence[str] = ()) -> str | None:
        """For a JSON object or list, which stays JSON; None for any other text."""
        try:
            if not text.lstrip("\ufeff \t\r\n").startswith(("{", "[")):
                return None
            parsed = orjson.loads(text.lstrip("\ufeff"))
            # With no escapes, one search of the whole can show that no part needs any.
            if not (self._own or secrets or "\\" in text or _built_in(_CREDENTIALS).finds(text)):
                return text
            cleaned = self.values(parsed, secrets)
            return text if cleaned == parsed else orjson.dumps(cleaned).decode()
        except (orjson.JSONDecodeError, orjson.JSONEncodeError, RecursionError):
            return None

    def values(self, value: Any, secrets: Sequence[str] = ()) -> Any:
        """Outputs are published on purpose, so mere look-alikes of a secret stay."""
        if isinstance(value, dict):
            return {key: self.values(item, secrets) for key, item in value.items()}
        if isinstance(value, list):
            return [self.values(item, secrets) for item in value]
        if not isinstance(value, str):
            return value
        value = _without(secrets, value)
        return _replaced((_built_in(_CREDENTIALS), *self._own), value)

    def _search_message(self, text: str) -> str:
        return _replaced((_built_in(_CREDENTIALS), _built_in(_IN_MESSAGES), *self._own), text)


@functools.cache
def _built_in(expressions: tuple[str, ...]) -> Pattern:
    return Pattern("|".join(expressions))


def _without(secrets: Iterable[str], text: str) -> str:
    # The longest first, since one may hold another.
    for secret in sorted({s for s in secrets if s in text}, key=lambda s: (-len(s), s)):
        text = text.replace(secret, MARK)
    return text


def _replaced(patterns: Iterable[Pattern], text: str) -> str:
    for pattern in patterns:
        if not pattern.finds(text):
            continue
        parts, position = [], 0
        for count, (start, end) in enumerate(pattern.spans(text)):
            if count == _MAX_MATCHES:
                end = len(text)
            if end > max(start, position):
                parts += [text[position:start], MARK]
                position = end
            if count == _MAX_MATCHES:
                break
        text = "".join([*parts, text[position:]])
    return text
