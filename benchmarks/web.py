"""The web page at full size, on the embedded bus."""

import contextlib
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from tests.processes import Site
from tests.web import chromium, full_bus
from tests.web.served import Served

RUNS, PODS = 50_000, 10_000
WIDE = "default/batch/podwire/wide"


def measure():
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.closing(Site(Path(directory))) as site,
    ):
        site.configure(bus={"prefix": "podwire."}, watcher={"tick": "3s"})
        full_bus.fill(site, RUNS, PODS)
        began = time.monotonic()
        web = Served(site)
        process = psutil.Process(web.process.popen.pid)
        for topic in ("workflow-status", "stage-status", "pod-events"):
            while topic in web.get("overview")["loading"]:
                time.sleep(0.2)
            print(f"{topic} read: {time.monotonic() - began:.1f} s, CPU {_cpu(process):.1f} s")
        print(f"{web.get('overview')['runs']} runs, {process.memory_info().rss >> 20} MiB")
        _api(web, process)
        _page(web)
        print(f"at the end: {process.memory_info().rss >> 20} MiB")


def _api(web, process):
    for repeats, operation, parameters in [
        (21, "runs", {}),
        (21, "runs", {"phase": "Failed", "offset": 4000}),
        (21, "runs", {"q": "run-31415-pod"}),
        (21, "runs", {"node": "node-017"}),
        (21, "failures", {}),
        (21, "attempts", {"key": WIDE, "offset": 9900, "limit": 100}),
        (1, "explanation", {"key": "default/batch/podwire/run-49990"}),
        (1, "explanation", {"key": WIDE, "brief": "true"}),
        (21, "explanation", {"key": WIDE, "pod": "wide-99"}),
    ]:
        before = _cpu(process)
        took = [_timed(web.get, operation, **parameters) for _ in range(repeats)]
        cpu = (_cpu(process) - before) / repeats * 1000
        print(f"{operation} {parameters}: {_summary(took)}, CPU {cpu:.0f} ms")


def _page(web):
    with chromium.browser() as browser:
        page = browser.new_page()

        def load(view):
            page.goto(f"{web.url}#/{view}", wait_until="commit")
            # The page's own clock starts with the navigation.
            return page.wait_for_function(
                "() => document.querySelector('a.row') && performance.now()"
            ).json_value()

        for view in ("runs", "failures", f"run?key={WIDE}"):
            took = []
            for _ in range(5):
                page.goto("about:blank")
                took.append(load(view))
            print(f"first rows of {view}: {_summary(took)}")


def _timed(function, *arguments, **keywords):
    began = time.monotonic()
    function(*arguments, **keywords)
    return (time.monotonic() - began) * 1000


def _summary(took):
    return f"median {statistics.median(took):.0f} ms, worst {max(took):.0f} ms"


def _cpu(process):
    return sum(process.cpu_times()[:2])
