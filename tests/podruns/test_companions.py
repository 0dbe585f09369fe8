from tests.podruns.written import UID, builder, container, stage

SITE = {
    "ingress": {
        "annotations": {"a": "site"},
        "class_name": "edge",
        "host_suffix": "runs.example.com",
        "cert_suffix": "cert",
    }
}
PORTS = [{"containerPort": 53, "protocol": "UDP"}, {"containerPort": 53}]
WHOLE = {
    "rules": [
        {
            "host": "ui-{{.index}}.",
            "http": {
                "paths": [
                    {
                        "path": f"/{name}",
                        "pathType": "Prefix",
                        "backend": {"service": {"name": name, "port": {"number": 80}}},
                    }
                    for name in ("web", "shared")
                ]
            },
        }
    ],
    "tls": [{"hosts": ["ui-{{.index}}"], "secretName": "ui-"}],
}


def made(index=7, site=SITE, metadata=None, **fields):
    built = builder(
        stage(container(ports=PORTS), array={"size": 9}, **fields), site=site, metadata=metadata
    )
    pod = built.pod(index, 1)
    assert built.has_companions
    return pod, built.companions(pod, "pod-uid")


def test_a_stage_has_none_unless_it_asks():
    built = builder(stage(container(ports=PORTS)))
    assert (built.has_companions, built.companions(built.pod(0, 1), "uid")) == (False, [])


def test_a_service_selects_its_own_pod_alone_and_is_owned_by_it():
    whole = {"spec": {"selector": {"app": "db"}, "ports": [{"port": 80}]}}
    pod, services = made(services=[{"ports": [53, 80], "type": "Headless"}, whole])
    other, _ = made(8, services=[whole])
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"], "uid": "pod-uid"}
    for service in services:
        selector = service["spec"].pop("selector").items()
        assert selector <= pod["metadata"]["labels"].items()
        assert not selector <= other["metadata"]["labels"].items()
        assert service["metadata"]["ownerReferences"] == [owner]
        assert service["metadata"]["labels"]["podwire.dev/podrun-uid"] == UID
    assert services[0]["spec"] == {
        "type": "ClusterIP",
        "clusterIP": "None",
        "ports": [
            {"name": "udp-53", "port": 53, "protocol": "UDP"},
            {"name": "tcp-53", "port": 53, "protocol": "TCP"},
            {"name": "tcp-80", "port": 80, "protocol": "TCP"},
        ],
    }


def test_an_ingress_from_ports_gets_a_service_a_host_and_a_certificate():
    asked = {"name": "ui", "ports": [80], "tls": True, "annotations": {"a": "own", "b": "own"}}
    pod, (service, ingress) = made(ingresses=[asked])
    name = pod["metadata"]["name"]
    host = f"{name}-80.batch.runs.example.com"
    backend = {"service": {"name": f"{name}-ui", "port": {"number": 80}}}
    assert (service["kind"], service["metadata"]["name"]) == ("Service", f"{name}-ui")
    assert ingress["spec"] == {
        "ingressClassName": "edge",
        "rules": [
            {
                "host": host,
                "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]},
            }
        ],
        "tls": [{"hosts": [host], "secretName": "batch-cert"}],
    }
    assert ingress["metadata"]["annotations"].items() >= {"a": "site", "b": "own"}.items()
    assert pod["metadata"]["annotations"]["podwire.dev/services"] == "1"


def test_a_whole_ingress_gets_the_suffixes_once_for_every_pod():
    built = builder(
        stage(
            array={"size": 2},
            services=[{"name": "web", "ports": [80]}],
            ingresses=[{"spec": WHOLE}],
        ),
        site=SITE,
    )
    for index in (0, 1):
        service, ingress = built.companions(built.pod(index, 1), "uid")
        [rule], host = ingress["spec"]["rules"], f"ui-{index}.runs.example.com"
        assert (rule["host"], ingress["spec"]["tls"]) == (
            host,
            [{"hosts": [host], "secretName": "ui-cert"}],
        )
        backends = [path["backend"]["service"]["name"] for path in rule["http"]["paths"]]
        assert backends == [service["metadata"]["name"], "shared"]


def test_long_names_stay_apart():
    fields = {"services": [{"name": "s" * 62 + end, "ports": [80]} for end in "ab"]}
    found = [
        each["metadata"]["name"]
        for index in (1, 2)
        for each in made(index, metadata={"name": "r" * 200}, **fields)[1]
    ]
    assert (len(set(found)), max(map(len, found))) == (4, 63)
