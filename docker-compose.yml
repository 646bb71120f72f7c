# Set POSTGRES_PASSWORD first; docs/operations.md has the steps.
x-cohortaudit: &cohortaudit
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 35s
  env_file:
    - path: .env
      required: false
  environment:
    COHORTAUDIT_DATABASE_URL: postgresql://cohortaudit@postgres/cohortaudit
    COHORTAUDIT_BROKER_URL: redis://redis/0
    COHORTAUDIT_REQUIRE_KEY: "true"
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: cohortaudit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, cohortaudit]
      interval: 2s
      retries: 30

  # Redis only carries wake-ups, so it keeps nothing on disk.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30

  migrate:
    <<: *cohortaudit
    command: [cohortaudit, migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  api:
    <<: *cohortaudit
    command: [cohortaudit, serve, --host, 0.0.0.0]
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=8)"]
      interval: 10s
      timeout: 10s
      start_period: 60s

  worker:
    <<: *cohortaudit
    command: [cohortaudit, worker]
    volumes:
      - kernels:/data
    environment:
      COHORTAUDIT_DATABASE_URL: postgresql://cohortaudit@postgres/cohortaudit
      COHORTAUDIT_BROKER_URL: redis://redis/0
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
      NUMBA_CACHE_DIR: /data/numba

volumes:
  postgres:
  kernels:
