"""`crd` and `release`: the commands that prepare a cluster for PodRuns, and undo that."""

import click

from podwire.cli import options, terminal
from podwire.cli.options import Invocation


@options.command()
def crd(invocation: Invocation) -> None:
    """Print the PodRun CRD, and the policy that checks authors' rights.

    To install them: podwire crd | kubectl apply -f -
    """
    from importlib import resources

    import yaml

    from podwire.consumers.launcher import rights

    settings = invocation.settings
    # The policy comes first, so that no PodRun is ever admitted without it.
    policy = [] if settings.launcher.trust_authors else rights.manifests(settings)
    definition = (resources.files("podwire.schemas") / "podruns.crd.yaml").read_text()
    terminal.write(yaml.safe_dump_all([*policy, yaml.safe_load(definition)]).encode())


@options.command("cluster")
@click.option("--workloads", is_flag=True, help="Also release PodRuns' Kueue Workloads.")
def release(invocation: Invocation, workloads: bool) -> None:
    """Take podwire's finalizers off pods and PodRuns, once the launcher is stopped for good."""
    from podwire.consumers.launcher import uninstall

    released = uninstall.release_all(invocation.settings, invocation.api(), workloads=workloads)
    for name in released:
        terminal.write(f"released {name}")


COMMANDS = (crd, release)
