"""A process that sends one message. Being a process, it can be ended if the service never answers."""

import json
import logging
import sys

from apprise import Apprise, NotifyFormat, NotifyType


def main() -> None:
    url, title, body = json.load(sys.stdin)  # not among the arguments, which every user of the machine can see
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    targets = Apprise()
    sent = targets.add(url) and targets.notify(body, title, NotifyType.FAILURE, NotifyFormat.TEXT)
    sys.exit(not sent)


if __name__ == "__main__":
    main()
