import argparse
import signal
import sys

from demo import shop
from demo.client import AirflowError

COMMANDS = {"serve": shop.serve, "break": shop.break_feed, "fix": shop.fix_feed}
STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def interrupt(*_: object) -> None:
    """Unwind once. A second signal, such as the one that make passes on, would cut the clean-up short."""
    for stop in STOPS:
        signal.signal(stop, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m demo", description=shop.__doc__)
    parser.add_argument("command", choices=COMMANDS)
    for stop in STOPS:
        signal.signal(stop, interrupt)
    try:
        COMMANDS[parser.parse_args().command]()
    except AirflowError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        print("\nStopped.")


if __name__ == "__main__":
    main()
