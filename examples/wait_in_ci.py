"""Waits for a run, prints its outputs or its failure, and exits 0 only if it succeeded.

    python examples/wait_in_ci.py nightly --timeout 3600

PODWIRE_BROKERS or PODWIRE_CONFIG says where the bus is.
"""

import argparse
import sys

from podwire.client import Client, PodwireError


def main() -> int:
    parser = argparse.ArgumentParser(description="Wait for a run to end.")
    parser.add_argument("run", help="a name that no earlier run had, such as one with the build id")
    parser.add_argument("-n", "--namespace", default="")
    parser.add_argument("--timeout", type=float, default=3600, help="in seconds")
    arguments = parser.parse_args()

    client = Client()
    ending = client.wait(arguments.run, namespace=arguments.namespace, timeout=arguments.timeout)
    print(f"{ending.run}: {ending.phase}")
    for stage in client.stages(arguments.run, namespace=arguments.namespace):
        for name, value in stage.outputs.items():
            print(f"{stage.stage}.{name}={value}")
    if failure := ending.failure:
        print(f"stage {ending.failed_stage}: {failure.code}. {failure.hint}")
        for link in failure.log_links:
            print(f"{link.name}: {link.url}")
    return 0 if ending.phase == "Succeeded" else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except PodwireError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
