import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from podwire.podruns import resources
from podwire.schemas.quantities import parse
from podwire.settings.launcher import PlatformResources
from tests.podruns import written

PLATFORM = PlatformResources(defaults={"cpu": "250m"}, limits={"cpu": "4"})
NONE = PlatformResources()


def cpu(request, limit):
    sides = {"requests": request, "limits": limit}
    return {side: {"cpu": amount} for side, amount in sides.items() if amount is not None}


def both(amounts):
    return {"requests": amounts, "limits": amounts}


@pytest.mark.parametrize(
    ("own", "resolved"),
    [
        (("500m", "3"), ("500m", "3")),
        ((None, "3"), ("3", "3")),
        (("0", "3"), ("3", "3")),
        (("3", None), ("3", "3")),
        ((None, None), ("250m", "250m")),
        (("3", "1500m"), ("1500m", "1500m")),
        (("1", "4001m"), ("1", "4")),
        (("4000m", "4000m"), ("4000m", "4000m")),
        (("8", "9"), ("4", "4")),
    ],
)
def test_the_primary_container_is_filled_in_and_kept_in_range(own, resolved):
    assert resources.resolve(cpu(*own), {}, PLATFORM, "Merge").resources == cpu(*resolved)


@pytest.mark.parametrize(
    ("own", "resolved"),
    [
        ((None, None), (None, None)),
        (("3", None), ("3", None)),
        ((None, "9"), (None, "4")),
        (("3", "2"), ("2", "2")),
        (("0", "2"), ("0", "2")),
        (("2", "0"), ("2", None)),
    ],
)
def test_another_container_is_only_lowered_and_gets_no_zeros(own, resolved):
    assert resources.resolve(cpu(*own), cpu("1", "1"), PLATFORM, "KeepInRange")[0] == cpu(*resolved)


def test_merge_lays_overrides_over_the_containers_own_and_assign_ignores_its_own():
    own = {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"cpu": "3"}}
    assert resources.resolve(own, cpu("2", None), NONE, "Merge").resources == {
        "requests": {"cpu": "2", "memory": "1Gi"},
        "limits": {"cpu": "3", "memory": "1Gi"},
    }
    assert resources.resolve(own, cpu("2", None), NONE, "Assign").resources == cpu("2", "2")


def test_a_default_above_the_platforms_limit_is_clamped_and_a_limit_of_0_is_none():
    platform = PlatformResources(
        defaults={"cpu": "9", "memory": "9Gi"}, limits={"cpu": "2", "memory": "0"}
    )
    assert resources.resolve({}, {}, platform, "Merge")[0] == both({"cpu": "2", "memory": "9Gi"})


def test_only_cpu_and_memory_are_given_unasked():
    platform = PlatformResources(defaults={"ephemeral-storage": "5Gi", "gpu": "1"})
    assert resources.resolve({}, {}, platform, "Merge").resources == {}
    asked = {"requests": {"ephemeral-storage": "0"}}
    assert resources.resolve(asked, {}, platform, "Merge")[0] == both({"ephemeral-storage": "5Gi"})


def test_gpu_is_the_configured_resource_wherever_it_is_written():
    platform = PlatformResources(gpu_name="amd.com/gpu", limits={"gpu": "6"})

    def gpus(own, overrides):
        return resources.resolve({"requests": own}, {"requests": overrides}, platform, "Merge")[0]

    assert gpus({"gpu": 2, "amd.com/gpu": 5}, {}) == both({"amd.com/gpu": "2"})
    assert gpus({"gpu": 2}, {"amd.com/gpu": 5}) == both({"amd.com/gpu": "5"})
    assert gpus({"amd.com/gpu": 8}, {}) == both({"amd.com/gpu": "6"})


def test_the_platforms_limit_holds_for_any_resource():
    platform = PlatformResources(limits={"example.com/dongle": "2"})
    resolved = resources.resolve({"requests": {"example.com/dongle": 7}}, {}, platform, "Merge")
    assert resolved.resources == both({"example.com/dongle": "2"})


def test_what_was_clamped_or_dropped_is_noted():
    own = {"requests": {"cpu": "3", "storage": "1Ti"}, "limits": {"cpu": "2"}}
    assert resources.resolve(own, cpu(None, "6"), PLATFORM, "Merge") == (
        cpu("3", "4"),
        [
            "storage was dropped: a container can only ask for ephemeral-storage",
            "the cpu limit was clamped from 6 to the platform's limit, 4",
        ],
    )
    assert resources.resolve(cpu("3", "2"), {}, NONE, "Merge").notes == [
        "the cpu request was clamped from 3 to its limit, 2"
    ]


AMOUNTS = st.dictionaries(
    st.sampled_from(["cpu", "memory", "storage", "ephemeral-storage", "example.com/dongle"]),
    st.sampled_from(["0", "1", "999m", "1000m", "1k", "1Ki", "0.5Gi", "1e9"]),
)
GIVEN = st.fixed_dictionaries({"requests": AMOUNTS, "limits": AMOUNTS})


@given(GIVEN, GIVEN, AMOUNTS, AMOUNTS, st.sampled_from(["Assign", "Merge", "KeepInRange"]))
def test_any_result_is_in_range_and_settled(own, overrides, defaults, ceilings, mode):
    platform = PlatformResources(defaults=defaults, limits=ceilings)
    before = copy.deepcopy((own, overrides, defaults, ceilings))
    result = resources.resolve(own, overrides, platform, mode).resources
    assert (own, overrides, defaults, ceilings) == before
    for amounts in result.values():
        assert "storage" not in amounts
        for name, amount in amounts.items():
            assert parse(amount) <= (parse(ceilings.get(name, 0)) or parse(amount))
    for name, request in result.get("requests", {}).items():
        assert parse(request) <= parse(result.get("limits", {}).get(name, request))
    assert resources.resolve(result, result, platform, mode) == (result, [])


def hungry(factor, memory="100Mi", **site):
    stage = written.stage(
        written.container(resources={"limits": {"memory": memory} if memory else {}}),
        retry={"memoryFactor": factor},
    )
    return written.builder(stage, site={"resources": site})


def test_memory_rises_to_the_platforms_limit_and_no_further():
    builder = hungry(1.5, limits={"memory": "200Mi"})
    assert [builder.raised_memory(now) for now in ("", "150Mi", "200Mi")] == ["150Mi", "200Mi", ""]


def test_memory_rises_exactly():
    assert hungry(1.1).raised_memory("") == "110Mi"


def test_memory_does_not_rise_unasked_or_from_nothing():
    assert (hungry(None).raised_memory(""), hungry(2, memory="").raised_memory("")) == ("", "")
    assert hungry(2, memory="", defaults={"memory": "1Gi"}).raised_memory("") == "2Gi"
