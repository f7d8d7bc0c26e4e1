# The daemon and UI, two workers, PostgreSQL, Redis and SeaweedFS on one Docker host. See docs/operations.md.
#   cp env.example .env    and fill it in
#   docker compose up --detach --build
name: forecast

x-forecast: &forecast
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  env_file: .env
  configs:
    - source: settings
      target: /home/forecast/forecast.toml
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }
    bucket: { condition: service_completed_successfully }

services:
  daemon:
    <<: *forecast
    # Runs that a restart cut off are recognised by their host's name, so it must not change.
    hostname: daemon
    command: [ui, --host, 0.0.0.0]
    # Plain HTTP would show the token to the network, so it is published on the host's loopback only.
    # `docker compose exec daemon forecast address` prints the address with its token.
    ports: ["127.0.0.1:3000:3000"]
    volumes: ["home:/home/forecast"]

  worker:
    <<: *forecast
    command: [worker]
    deploy:
      replicas: 2

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: forecast
      POSTGRES_PASSWORD: ${FORECAST_POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, forecast]
      interval: 5s
      retries: 24

  redis:
    image: redis:7
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${FORECAST_REDIS_PASSWORD:?set it in .env}
    command: [sh, -c, 'exec docker-entrypoint.sh redis-server --appendonly yes --requirepass "$$REDISCLI_AUTH"']
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      retries: 24

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port asks for a key, so the other parts listen inside the container.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: ${FORECAST_S3_KEY:?set it in .env}
      AWS_SECRET_ACCESS_KEY: ${FORECAST_S3_SECRET:?set it in .env}
    volumes: ["records:/data"]

  bucket:
    <<: *forecast
    restart: on-failure
    depends_on: [s3]
    entrypoint: [python, -c]
    command:
      - |
        import os, s3fs
        keys = {"key": os.environ["FORECAST_S3_KEY"], "secret": os.environ["FORECAST_S3_SECRET"]}
        s3fs.S3FileSystem(endpoint_url="http://s3:8333", **keys).makedirs("forecast", exist_ok=True)

configs:
  settings:
    file: forecast.toml

volumes:
  home:
  postgres:
  redis:
  records:
