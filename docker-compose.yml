# Myelin on a workstation. Settings go in .env: start from deploy/env.example. See docs/docker.md.
name: myelin

x-role: &role
  image: ${MYELIN_IMAGE:-myelin:local}
  user: ${MYELIN_UID:-1000}:${MYELIN_GID:-1000}
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  restart: unless-stopped
  # An engine drains for up to 12 s.
  stop_grace_period: 20s
  healthcheck:
    test: [CMD, myelin, probe]
    interval: 5s
    timeout: 5s
    retries: 3
    start_period: 60s

# A variable without a value is passed on from .env or the shell, if it is set there.
x-environment: &environment
  MYELIN_OPS_LISTEN: 127.0.0.1:58710
  MYELIN_LOG: ${MYELIN_LOG:-info}
  MYELIN_LOG_FORMAT:
  OTEL_EXPORTER_OTLP_TRACES_ENDPOINT:

services:
  # The three roles share the home, where the engine makes the token, and talk over the Unix sockets there.
  engine:
    <<: *role
    # Only here, since several builds of one tag race each other.
    build: .
    command: [engine]
    environment:
      <<: *environment
      MYELIN_MODEL:
      MYELIN_PASSWORD:
      MYELIN_DATABASE:
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
      ANTHROPIC_API_KEY:
      ANTHROPIC_BASE_URL:
      GEMINI_API_KEY:
      GEMINI_BASE_URL:
      KIMI_API_KEY:
      KIMI_BASE_URL:
    volumes:
      - data:/var/lib/myelin
      - user-home:/home/myelin
      - ${MYELIN_PROJECT:-workspace}:/workspace
    # Builds and test runners execute files in /tmp, which Docker forbids by default.
    tmpfs: ["/tmp:exec,mode=1777"]
    depends_on:
      postgres: { condition: service_healthy, required: false }

  indexer:
    <<: *role
    command: [indexer]
    environment: *environment
    volumes: [data:/var/lib/myelin]
    depends_on:
      engine: { condition: service_healthy }

  gateway:
    <<: *role
    # Plain HTTP goes no further than the host's loopback.
    command: [gateway, --host=0.0.0.0, --insecure-no-tls]
    environment:
      <<: *environment
      MYELIN_ALLOWED_HOSTS:
      MYELIN_TRUSTED_PROXIES:
    ports: ["127.0.0.1:${MYELIN_PORT:-58627}:58627"]
    volumes: [data:/var/lib/myelin]
    depends_on:
      engine: { condition: service_healthy }

  postgres:
    profiles: [postgres]
    image: docker.io/library/postgres:17
    environment:
      POSTGRES_USER: myelin
      # The agent's commands can reach this server, so there is no default. It does not start without one.
      POSTGRES_PASSWORD:
    volumes: [postgres:/var/lib/postgresql/data]
    restart: unless-stopped
    healthcheck:
      # Over TCP, which stays closed while the image sets a new database up.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=myelin]
      interval: 5s
      timeout: 5s
      retries: 3
      start_period: 60s

  jaeger:
    profiles: [traces]
    image: cr.jaegertracing.io/jaegertracing/jaeger:2.15.0
    ports: ["127.0.0.1:${JAEGER_PORT:-16686}:16686"]
    restart: unless-stopped

  # Remote Control's meeting point for other machines. Put a proxy that provides TLS in front of it.
  relay:
    <<: *role
    profiles: [relay]
    command: [relay, --listen=0.0.0.0:58720, --insecure-no-tls]
    environment:
      <<: *environment
      MYELIN_RELAY_TOKEN:
      MYELIN_RELAY_DOMAIN:
      MYELIN_RELAY_SINGLE_OWNER:
      MYELIN_TRUSTED_PROXIES:
    ports: ["127.0.0.1:${MYELIN_RELAY_PORT:-58720}:58720"]

volumes:
  data:
  user-home:
  workspace:
  postgres:
