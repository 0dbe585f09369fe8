import orjson
import pytest

from podwire.errors import Unreachable
from podwire.kube import listing, objects


class Pages:
    def __init__(self, *bodies):
        self._bodies, self.queries = iter(bodies), []

    def request(self, method, path, *, query, headers):
        self.queries.append(query)
        return next(self._bodies)


def page(names, token=""):
    items = names and [{"metadata": {"name": name}} for name in names]
    return orjson.dumps({"metadata": {"continue": token}, "items": items})


def test_each_page_is_asked_for_in_its_turn_with_the_same_selector():
    api = Pages(page(["a"], "one"), page(None, "two"), page(["b"]))
    listed = listing.items(api, "/pods", objects.Resource, {"labelSelector": "held"})

    assert (next(listed).metadata.name, len(api.queries)) == ("a", 1)
    assert [item.metadata.name for item in listed] == ["b"]
    asked = [(query["labelSelector"], query.get("continue")) for query in api.queries]
    assert asked == [("held", None), ("held", "one"), ("held", "two")]


@pytest.mark.parametrize("body", [b"<html>", b"{}"])
def test_what_is_no_list_is_not_taken_for_an_empty_one(body):
    with pytest.raises(Unreachable, match="/pods is not readable"):
        list(listing.items(Pages(body), "/pods", objects.Resource))
