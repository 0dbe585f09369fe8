"""A peer: kopf in its lightest form, with one event handler, and no state or peering."""

import kopf


@kopf.on.startup()
async def configure(settings, **_):
    settings.posting.enabled = False
    print("ready", flush=True)


@kopf.on.event("pods")
async def changed(type, name, **_):
    if type == "DELETED" and name.endswith("999"):
        print(name, flush=True)
