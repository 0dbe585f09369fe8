"""Credentials and quoted commands leave a message; what explains the failure stays."""

import pytest

from podwire.kube.redaction import Redactor
from podwire.settings.values import Pattern

SECRET = "hunter2hunter2hunter2"


@pytest.mark.parametrize(
    "template",
    [
        "cannot reach postgres://app:{}@db:5432/shop",
        "fatal: unable to access 'https://{}@git.example/repo'",
        "redis://:{}@cache",
        'Get "https://blobs.example/x?X-Amz-Signature={}&id=1": EOF',
        "Authorization: Bearer {}",
        "host=db password={} sslmode=on",
        "DB_PASSWORD='{}' failed",
        'sent {{"api_key": "{}"}} twice',
        "wrong password: {}",
        "usage: load --access-token {} --fast",
        "-----BEGIN RSA PRIVATE KEY-----{}-----END RSA PRIVATE KEY-----",
        "Exec lifecycle hook ([{0}]) for Container \"a\": command '{0}' exited with 1",
        'Liveness probe failed: command "{}" timed out',
        'exec: "load {0}": stat load {0}: no such file or directory',
        'invalid environment variable "KEY={}"',
        'spec.containers[0].env[1].value: Invalid value: "{}": too long',
        "spec.template: Invalid value: {}: field is immutable",
    ],
)
def test_only_the_secret_is_replaced(template):
    secret = f'core.PodSpec{{Value:"{SECRET}"}}' if "immutable" in template else SECRET
    assert Redactor().message(template.format(secret)) == template.format("[redacted]")


@pytest.mark.parametrize(
    "message",
    [
        "failed to fetch anonymous token: unexpected status: 401 Unauthorized",
        "pull access denied: no basic auth credentials",
        'secret "db-password" not found',
        "couldn't find key password in Secret batch/db",
        'failed to resolve "https://registry.example:5000/v2/work@sha256:0123456789abcdef"',
        'exec: "/no/such": stat /no/such: no such file or directory',
        'metadata.name: Invalid value: "A_b": a lowercase RFC 1123 label is needed',
    ],
)
def test_an_ordinary_message_is_left_alone(message):
    assert Redactor().message(message) == message


def test_the_users_patterns_take_their_groups_or_else_the_whole_match():
    redactor = Redactor([Pattern(r"customer (\d+)"), Pattern(r"acme-\w+"), Pattern("x*")])
    assert redactor.message("é customer 17, acme-k") == "é customer [redacted], [redacted]"


def test_outputs_stay_json_and_lose_only_what_is_surely_a_credential():
    text = '{"dsn": "pg://a:b@db", "url": "https://x/?sig=1", "token": "next", "n": [1]}'
    assert Redactor([Pattern('".*')]).outputs(text) == (
        '{"dsn":"pg://a:[redacted]@db","url":"https://x/?sig=1","token":"next","n":[1]}'
    )


@pytest.mark.parametrize("pattern", ["a*b|a", "a*b|", "(a*)*b|(a)"])
def test_a_pattern_is_not_tried_again_and_again_on_one_text(pattern):
    cleaned = Redactor([Pattern(pattern)]).values("a" * 100_000)
    assert cleaned.endswith("[redacted]")
    assert len(cleaned) < 2000
