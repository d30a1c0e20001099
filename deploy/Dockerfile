FROM python:3.11-slim

COPY . /tmp/source
RUN pip install --no-cache-dir --constraint /tmp/source/constraints.txt "/tmp/source[postgres,celery]" \
    && rm -r /tmp/source \
    && useradd --uid 50000 --create-home --home-dir /var/lib/slipstream slipstream

USER slipstream
WORKDIR /var/lib/slipstream
ENV AIRFLOW_HOME=/var/lib/slipstream
ENTRYPOINT ["slipstream"]
