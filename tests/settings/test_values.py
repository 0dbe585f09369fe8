import pytest

from podwire.settings.values import Pattern, Selector


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("team=a,tier==x", True),
        ("team!=a", False),
        ("absent!=a", True),
        ("team, !absent", True),
        ("!team", False),
        ("team in (a, b),tier notin (y)", True),
        ("absent in (a)", False),
    ],
)
def test_a_selector_matches_as_in_kubernetes(text, matches):
    assert Selector(text).matches({"team": "a", "tier": "x"}) is matches


@pytest.mark.parametrize("text", ["a=(", "a,", "a b", "=a", "a in b"])
def test_a_malformed_selector_is_refused(text):
    with pytest.raises(ValueError, match="not a label selector"):
        Selector(text)


def test_a_pattern_gives_its_groups_or_else_its_match():
    assert Pattern(r"try-(\d+)").extract("a-try-12") == "12"
    assert Pattern(r"\d+").extract("a12") == "12"
    assert Pattern("(a+)+$").extract("a" * 10_000 + "!") is None
