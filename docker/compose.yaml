# sh docker/make-env.sh > docker/.env
# docker compose --file docker/compose.yaml up --build
name: mesh

x-check: &check
  interval: 15s
  timeout: 30s
  retries: 5
  start_period: 60s

x-environment: &environment
  AIRFLOW__API__BASE_URL: http://localhost:8080
  AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run docker/make-env.sh}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run docker/make-env.sh}
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run docker/make-env.sh}@redis:6379/0
  AIRFLOW__CELERY__RESULT_BACKEND: redis://:${REDIS_PASSWORD}@redis:6379/1
  AIRFLOW__CELERY__WORKER_CONCURRENCY: "4"
  AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run docker/make-env.sh}
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /opt/airflow/passwords.json
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?run docker/make-env.sh}@postgres/airflow
  # For DAGs of your own: conn_id="warehouse", or conn_id="lake" with the profile `trino`.
  AIRFLOW_CONN_WAREHOUSE: postgres://airflow:${POSTGRES_PASSWORD}@postgres/warehouse
  AIRFLOW_CONN_LAKE: trino://airflow@trino:8080?catalog=lake&state_conn_id=lake_state
  AIRFLOW_CONN_LAKE_STATE: postgres://airflow:${POSTGRES_PASSWORD}@postgres/lake_state
  DO_NOT_TRACK: "1"
  # The example's sources are written in DuckDB's own SQL, so its file is on a volume that all workers share.
  SHOP_WAREHOUSE: /opt/airflow/mesh/warehouse.duckdb
  SHOP_SMTP_HOST: mail
  SHOP_SMTP_PORT: "1025"
  SHOP_SMTP_TLS: none

x-airflow: &airflow
  build: {context: .., dockerfile: docker/Dockerfile}
  environment: *environment
  volumes:
    - logs:/opt/airflow/logs
    - mesh:/opt/airflow/mesh
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  migrate:
    <<: *airflow
    command: db migrate
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    environment:
      <<: *environment
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run docker/make-env.sh}
    command:
      - bash
      - -c
      - printf '{"admin":"%s"}' "$$ADMIN_PASSWORD" > /opt/airflow/passwords.json && exec airflow api-server
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *check
      test: [CMD, curl, --fail, "http://localhost:8080/api/v2/version"]

  scheduler:
    <<: *airflow
    command: scheduler
    healthcheck:
      <<: *check
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

  dag-processor:
    <<: *airflow
    command: dag-processor
    healthcheck:
      <<: *check
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  worker:
    <<: *airflow
    command: celery worker
    environment:
      <<: *environment
      # So that a stop signal reaches the worker alone, which then lets its tasks finish.
      DUMB_INIT_SETSID: "0"
    deploy: {replicas: 2}
    depends_on:
      api-server: {condition: service_healthy}
      mail: {condition: service_healthy}
    healthcheck:
      <<: *check
      test:
        - CMD-SHELL
        - celery --app airflow.providers.celery.executors.celery_executor.app inspect ping --destination "celery@$$HOSTNAME"

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    ports: ["127.0.0.1:5432:5432"]
    restart: unless-stopped
    healthcheck:
      <<: *check
      # Over TCP: the server that runs the first scripts listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]

  redis:
    image: redis:7.2
    command: [redis-server, --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    restart: unless-stopped
    healthcheck:
      <<: *check
      test: [CMD-SHELL, redis-cli ping | grep PONG]

  mail:
    image: axllent/mailpit:v1.27
    environment:
      MP_DISABLE_VERSION_CHECK: "true"
    ports: ["127.0.0.1:8025:8025"]
    restart: unless-stopped
    healthcheck:
      <<: *check
      test: [CMD, /mailpit, readyz]

  trino:
    image: trinodb/trino:434
    profiles: [trino]
    volumes:
      - trino:/data/trino
      - ./trino/lake.properties:/etc/trino/catalog/lake.properties:ro
    ports: ["127.0.0.1:8090:8080"]
    restart: unless-stopped
    healthcheck:
      <<: *check
      test: [CMD, /usr/lib/trino/bin/health-check]

volumes:
  logs:
  mesh:
  postgres:
  trino:
