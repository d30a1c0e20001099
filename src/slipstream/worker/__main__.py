import asyncio
import sys

from slipstream.worker.service import serve_scheduler

asyncio.run(serve_scheduler(sys.argv[1], int(sys.argv[2])))
