"""Five tasks side by side and one that joins them, written the Airflow 3 way. It runs when it is triggered."""

from airflow.sdk import dag, task

LIMIT = 500_000
PARTS = 5


@dag(description="Counts primes in parallel", schedule=None, tags=["example"])
def fan_out_and_join():
    @task
    def count_primes(start, stop):
        return sum(all(n % d for d in range(2, int(n**0.5) + 1)) for n in range(max(start, 2), stop))

    @task
    def total(counts):
        print(f"There are {sum(counts):,} primes below {LIMIT:,}.")
        return sum(counts)

    step = LIMIT // PARTS
    total([count_primes.override(task_id=f"from_{start}")(start, start + step) for start in range(0, LIMIT, step)])


fan_out_and_join()
