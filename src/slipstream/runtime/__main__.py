import sys

from slipstream.model.startup import loading_for_good
from slipstream.runtime import fork_hooks

with fork_hooks.made_skippable():
    import logging  # noqa: F401 (and with it, threading)

with loading_for_good():
    from slipstream.runtime.root import main

main(int(sys.argv[1]))
