"""The root parent: it imports the authoring API once, and forks for each job."""

import faulthandler
import io
import os
import socket
import sys

from slipstream import _facade
from slipstream.model.settings import Settings
from slipstream.runtime import fork_hooks, termination, tracking
from slipstream.runtime.child import serve_forever
from slipstream.runtime.huge_pages import gather_heap
from slipstream.runtime.link import Link
from slipstream.runtime.loading import extend_import_path
from slipstream.runtime.logs import log_to_stdout
from slipstream.runtime.old_pendulum import restore_old_names
from slipstream.runtime.sources import load_local_modules_from_source
from slipstream.runtime.warm_up import warm_up
from slipstream.sdk import listeners, plugins, policies, port


def main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    peer, settings = socket.socket(fileno=descriptor), Settings()
    for stream in (sys.stdout, sys.stderr):
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True, write_through=False)
    faulthandler.enable()  # a crash in native code then says which line of Python led to it
    sys.argv[1:] = []
    port.install(Link(peer, settings))
    _facade.install()
    _facade.import_everything()
    restore_old_names()
    log_to_stdout(settings)
    with plugins.kept_out():
        warm_up(settings.defaults())  # the real ones may name an XCom backend, which would be written to
        extend_import_path(settings)
        port.sensitivity()
        policies.survey(settings)
        listeners.may_have_listeners(settings)
    load_local_modules_from_source()
    tracking.ALWAYS_LOADED.update(sys.modules)
    with fork_hooks.made_skippable():
        termination.spare_forks()
    gather_heap()
    serve_forever(peer, settings)
