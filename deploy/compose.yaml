# Two schedulers, Celery workers and the web UI, on PostgreSQL and Redis. See docs/deployment.md.
name: slipstream

x-slipstream: &slipstream
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  environment:
    AIRFLOW__CORE__DAGS_FOLDER: /dags
    AIRFLOW__CORE__EXECUTOR: CeleryExecutor
    AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?see docs/deployment.md}
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql://slipstream:${DATABASE_PASSWORD:?see docs/deployment.md}@postgres/slipstream
    AIRFLOW__CELERY__BROKER_URL: redis://redis/0
    AIRFLOW__LOGGING__JSON_LOGS: "True"
    AIRFLOW__SLIPSTREAM__METRICS_PORT: "9464"
  volumes:
    - &dags ${DAGS_FOLDER:-../examples}:/dags:ro
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_started

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: slipstream
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?see docs/deployment.md}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, slipstream]
      interval: 5s
      retries: 12

  redis:
    image: redis:7
    restart: unless-stopped

  scheduler:
    <<: *slipstream
    command: scheduler
    deploy:
      replicas: 2
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/health')"]

  worker:
    <<: *slipstream
    command: celery worker
    stop_grace_period: 1h

  webserver:
    <<: *slipstream
    command: webserver --host 0.0.0.0
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - *dags
      - web-home:/var/lib/slipstream
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/health')"]

volumes:
  database:
  web-home:
