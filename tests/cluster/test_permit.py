"""A worker holds back what it is to start while its lease is in doubt."""

import math
import time

from slipstream.worker.permit import Permit


def test_starts_wait_for_a_renewal_that_is_in_time():
    permit, started, before = Permit(), [], time.monotonic()
    permit.when_valid(lambda: started.append("first"))
    assert (started, permit.lapsed_since(before)) == (["first"], False)

    permit.set_expiry(0)
    permit.when_valid(lambda: started.append("second"))
    permit.set_expiry(before)
    assert started == ["first"]

    permit.set_expiry(math.inf)
    assert started == ["first", "second"]
    assert (permit.lapsed_since(before), permit.lapsed_since(time.monotonic())) == (True, False)
