name: agents-stream

x-command: &command
  build:
    context: ..
    dockerfile: compose/Dockerfile
  depends_on:
    kafka: {condition: service_healthy}
  restart: unless-stopped

x-environment: &environment
  AGENTS_STREAM_BOOTSTRAP: kafka:19092
  LLM_PROVIDER: ${LLM_PROVIDER:-openai}
  LLM_MODEL: ${LLM_MODEL:-}
  LLM_URL: ${LLM_URL:-}
  LLM_KEY: ${LLM_KEY:-}

x-healthcheck: &healthcheck
  test: python -c "import urllib.request as u; u.urlopen('http://127.0.0.1:9464/healthz')"
  interval: 15s

services:
  kafka:
    build: {context: ., dockerfile: kafka.Dockerfile}
    ports: ["127.0.0.1:9092:9092"]
    volumes: [kafka:/var/lib/kafka/data]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server localhost:19092
      interval: 10s
      retries: 12

  worker:
    <<: *command
    deploy:
      replicas: ${WORKERS:-2}
    # Longer than the worker's own grace of 20 s.
    stop_grace_period: 30s
    volumes: ["${FLOW_FOLDER:-../examples/triage}:/flow:ro"]
    environment:
      <<: *environment
      AGENTS_STREAM_HOME: /data
      AGENTS_STREAM_INDEXES: /flow/.agents-stream/indexes
    healthcheck: *healthcheck

  monitor:
    <<: *command
    command: [monitor, flow.yaml]
    ports: ["127.0.0.1:9464:9464"]
    volumes: ["${FLOW_FOLDER:-../examples/triage}:/flow:ro", "home:/data"]
    environment:
      AGENTS_STREAM_BOOTSTRAP: kafka:19092
      AGENTS_STREAM_HOME: /data
    healthcheck: *healthcheck

  studio:
    <<: *command
    command: [studio, flow.yaml, --host, 0.0.0.0, --port, "8080", --no-monitor]
    ports: ["127.0.0.1:8080:8080"]
    # To save edits, the folder must be writable by the image's user, 1000.
    volumes: ["${FLOW_FOLDER:-../examples/triage}:/flow", "home:/data"]
    environment:
      <<: *environment
      AGENTS_STREAM_HOME: /data
      # Where the workers find them.
      AGENTS_STREAM_INDEXES: /flow/.agents-stream/indexes
      # Without one, the studio makes a token up, and prints its link in its log.
      AGENTS_STREAM_STUDIO_TOKEN: ${AGENTS_STREAM_STUDIO_TOKEN:-}
      AGENTS_STREAM_REVIEWER_TOKEN: ${AGENTS_STREAM_REVIEWER_TOKEN:-}
    healthcheck:
      <<: *healthcheck
      test: python -c "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/')"

volumes:
  kafka:
  home:
