import asyncio
import sys

from slipstream.worker.service import serve_scheduler

asyncio.run(serve_scheduler(sys.argv[1], sys.argv[2], int(sys.argv[3])))
