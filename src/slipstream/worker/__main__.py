import sys

from slipstream.model.startup import loading_for_good

with loading_for_good():
    import asyncio

    from slipstream.worker.service import serve_scheduler

asyncio.run(serve_scheduler(sys.argv[1], sys.argv[2], int(sys.argv[3])))
