"""The rate of bare forks. It depends on the size of the process: run alone, this gives that of an empty interpreter."""

import os
import time


def forks_a_second(child=lambda: os._exit(0), forks=1000):
    """Two copies of this process that do nothing but fork and wait."""

    def fork_and_wait():
        for _ in range(forks):
            os.waitpid(os.fork() or child(), 0)
        os._exit(0)

    began = time.perf_counter()
    for pid in [os.fork() or fork_and_wait() for _ in range(2)]:
        os.waitpid(pid, 0)
    return 2 * forks / (time.perf_counter() - began)


if __name__ == "__main__":
    print(round(forks_a_second()))
