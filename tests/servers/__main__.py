"""Run a native broker in the foreground: python -m tests.servers kafka [--host IP] [--port N]"""

import argparse
import contextlib
import signal
import sys
import time

from tests.servers import Kafka, ServerError, program
from tests.servers.ports import LOOPBACK


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tests.servers",
        description="Run a native server until interrupted. Prints its address once it is ready.",
    )
    parser.add_argument("server", choices=["kafka"])
    parser.add_argument("--host", default=LOOPBACK, help="IPv4 address to listen on and advertise")
    parser.add_argument("--port", type=int, help="default: a free one")
    arguments = parser.parse_args()

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, to remove the data
    with Kafka(host=arguments.host, port=arguments.port, native=True) as kafka:
        print(kafka.bootstrap, flush=True)
        while kafka.is_running():
            time.sleep(0.5)
        raise program.failure("Kafka exited", kafka.output())


if __name__ == "__main__":
    try:
        with contextlib.suppress(KeyboardInterrupt):
            main()
    except ServerError as error:
        sys.exit(str(error))
