# The whole stack on one machine. Copy example.env to .env and fill it in: nothing has a default
# password. Only the web interfaces are published, and only on loopback.
name: thyroflow

x-image: &image
  image: thyroflow
  pull_policy: never
  init: true
  restart: unless-stopped

x-s3: &s3
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ACCESS_KEY_ID: thyroflow
  AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?set it in .env}
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: thyroflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      POSTGRES_DB: ledger
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=thyroflow]
      interval: 5s
      retries: 30

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Of its ports only S3's asks for credentials, so the others stay inside the container.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
      -master.volumeSizeLimitMB=1024 -volume.max=0 -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment: *s3
    volumes: [s3:/data]

  bucket:
    <<: *image
    # For all the services: several builds of one tag would race.
    build: {context: ../.., dockerfile: infra/deploy/Dockerfile}
    restart: on-failure
    environment: *s3
    command:
      - python
      - -c
      - |
        import boto3
        s3 = boto3.client("s3")
        if "thyroflow" not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]:
            s3.create_bucket(Bucket="thyroflow")
    depends_on: [s3]

  prefect:
    <<: *image
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://thyroflow@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: thyroflow:${PREFECT_PASSWORD:?set it in .env}
      PREFECT_SERVER_CSRF_PROTECTION_ENABLED: "true"
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/thyroflow/ui
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 60

  mlflow:
    <<: *image
    command: >-
      mlflow server --app-name basic-auth --host 0.0.0.0 --port 5000 --workers 2
      --backend-store-uri postgresql+psycopg://thyroflow@postgres/mlflow
      --artifacts-destination s3://thyroflow/artifacts
      --allowed-hosts mlflow:5000,localhost:5000,127.0.0.1:5000
    environment:
      <<: *s3
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      MLFLOW_AUTH_CONFIG_PATH: /etc/thyroflow/mlflow-auth.ini
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_PASSWORD:?set it in .env}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SECRET_KEY:?set it in .env}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes: [./mlflow-auth.ini:/etc/thyroflow/mlflow-auth.ini:ro]
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:5000/health')"]
      interval: 5s
      retries: 60

  scheduler:
    <<: *image
    command: thyroflow scheduler --host scheduler --port 8786
    environment:
      THYROFLOW_TLS: /etc/thyroflow/tls
    volumes: [tls:/etc/thyroflow/tls]
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('scheduler', 8786))"]
      interval: 5s
      retries: 30

  worker:
    <<: *image
    command: thyroflow worker tls://scheduler:8786 --data /data
    environment:
      <<: *s3
      THYROFLOW_TLS: /etc/thyroflow/tls
    volumes:
      - tls:/etc/thyroflow/tls:ro
      - ${DATA:?set it in .env}:/data:ro
    depends_on:
      scheduler: {condition: service_healthy}

  serve:
    <<: *image
    command: thyroflow serve ${STUDIES:?set it in .env}
    working_dir: /data
    environment:
      <<: *s3
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      THYROFLOW_LEDGER_URL: postgresql://thyroflow@postgres/ledger
      THYROFLOW_PREFECT_URL: http://prefect:4200
      THYROFLOW_PREFECT_AUTH: thyroflow:${PREFECT_PASSWORD:?set it in .env}
      THYROFLOW_MLFLOW_URL: http://mlflow:5000
      THYROFLOW_MLFLOW_USERNAME: thyroflow
      THYROFLOW_MLFLOW_PASSWORD: ${MLFLOW_PASSWORD:?set it in .env}
      THYROFLOW_CACHE: s3://thyroflow/cache
      THYROFLOW_SCHEDULER: tls://scheduler:8786
      THYROFLOW_TLS: /etc/thyroflow/tls
      THYROFLOW_CONSOLE_HOST: 0.0.0.0
      THYROFLOW_CONSOLE_PORT: 4300
      # Docker's port forwarding, which arrives from the network's gateway.
      THYROFLOW_CONSOLE_PROXY: 172.30.43.1
      THYROFLOW_CONSOLE_URL: ${CONSOLE_URL:-http://127.0.0.1:4300}
      THYROFLOW_PREFECT_LINK: http://127.0.0.1:4200
      THYROFLOW_MLFLOW_LINK: http://127.0.0.1:5000
      TZ: ${TZ:?set it in .env}
    volumes:
      - home:/var/lib/thyroflow
      - tls:/etc/thyroflow/tls:ro
      - ${DATA:?set it in .env}:/data
    ports: ["127.0.0.1:4300:4300"]
    depends_on:
      prefect: {condition: service_healthy}
      mlflow: {condition: service_healthy}
      worker: {condition: service_started}

networks:
  default:
    ipam:
      config: [{subnet: 172.30.43.0/24, gateway: 172.30.43.1}]

volumes:
  postgres:
  s3:
  tls:
  home:
