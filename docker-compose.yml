# The whole stack with simulated models, for one machine. See docs/deploy.md.
name: streameval

x-streameval: &streameval
  build:
    context: .
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    kafka: {condition: service_healthy}

x-check: &check
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

x-answers: &answers
  <<: *check
  test:  # the image has neither curl nor wget
    - CMD
    - python
    - -c
    - import urllib.request as r; r.urlopen('http://127.0.0.1:8464/healthz', timeout=5)

services:
  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      CLUSTER_ID: c3RyZWFtZXZhbC1sb2NhbA
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:29093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      # Clients reconnect to the advertised address, so containers and the host each need one.
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://:29093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_NUM_PARTITIONS: 6
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # The simulated models never stop, and only whole segments are deleted.
      KAFKA_LOG_RETENTION_HOURS: 2
      KAFKA_LOG_ROLL_HOURS: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *check
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  streameval:
    <<: *streameval
    command:
      - run
      - --brokers=kafka:19092
      - --topic=predictions
      - --labels-topic=labels
      - --join-horizon=1m
      - --config=/etc/streameval/demo.toml
      - --score-field=scores
      - --segment=region
      - --state-dir=/var/lib/streameval
      - --listen=0.0.0.0:8464
      - --config=page-url=http://127.0.0.1:8464/
      - --config=alertmanager-url=http://127.0.0.1:9093/
      - --window=1m,5m,1h
      # Short, so that the first alarm comes within minutes. Real models want the defaults.
      - --drift-step=2s
      - --baseline-period=2m
    ports: ["127.0.0.1:8464:8464"]
    volumes:
      - state:/var/lib/streameval
      - &demo ./deploy/demo.toml:/etc/streameval/demo.toml:ro
    healthcheck: *answers

  models:
    <<: *streameval
    command:
      - simulate
      - --brokers=kafka:19092
      - --topic=predictions
      - --labels-topic=labels
      - --join-horizon=1m
      - --config=/etc/streameval/demo.toml
    volumes: [*demo]
    healthcheck:
      <<: *check
      interval: 30s
      timeout: 30s
      test:  # it serves no HTTP, so look at what it wrote
        [CMD, streameval, check, "--brokers=kafka:19092", --topic=predictions, --labels-topic=labels]

  # With `--profile scaled`: more simulated traffic, counted by workers. See docs/scaling.md.
  traffic:
    <<: *streameval
    profiles: [scaled]
    command: [simulate, "--brokers=kafka:19092", --topic=traffic]
    healthcheck:
      <<: *check
      interval: 30s
      timeout: 30s
      test: [CMD, streameval, check, "--brokers=kafka:19092", --topic=traffic]

  workers:
    <<: *streameval
    profiles: [scaled]
    command: [tally, --topic=traffic, "--listen=0.0.0.0:8464"]
    environment: &tallying
      STREAMEVAL_BROKERS: kafka:19092
      STREAMEVAL_TALLIES_TOPIC: tallies
      STREAMEVAL_GROUP: workers
      STREAMEVAL_SCORE_FIELD: scores
      STREAMEVAL_SEGMENT: region
      STREAMEVAL_WINDOW: 1m,5m,1h
    deploy: {replicas: 3}
    healthcheck: *answers

  reader:
    <<: *streameval
    profiles: [scaled]
    command:
      - run
      - --state-dir=/var/lib/streameval
      - --listen=0.0.0.0:8464
      - --config=page-url=http://127.0.0.1:8465/
    environment: *tallying
    ports: ["127.0.0.1:8465:8464"]
    volumes: ["reader:/var/lib/streameval"]
    healthcheck: *answers

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./deploy/alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9093/-/ready"]

  grafana:
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  kafka:
  state:
  reader:
  prometheus:
  alertmanager:
  grafana:
