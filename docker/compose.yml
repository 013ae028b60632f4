# A whole deployment on one machine, with simulated gauges: docker compose --file docker/compose.yml up --build
# It is for trying things out. Nothing has a real password, so every port is published on loopback only.
name: driftline

x-driftline: &driftline
  image: driftline
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  volumes:
    - ./compose/config.toml:/etc/driftline/config.toml:ro
    - driftline:/var/lib/driftline

services:
  # Builds the image, and makes the simulated network's key on the first start.
  keys:
    <<: *driftline
    pull_policy: build
    build: {context: .., dockerfile: docker/Dockerfile}
    entrypoint: [sh, -c, "test -s keys.toml || driftline keygen --actor harbour >keys.toml"]

  engine:
    <<: *driftline
    depends_on:
      keys: {condition: service_completed_successfully}
      kafka: {condition: service_healthy}
    environment: {DRIFTLINE_DASHBOARD: shared}
    ports: ["127.0.0.1:9464:9464"]
    healthcheck:
      test:
        - CMD
        - bash
        - -c
        - exec 3<>/dev/tcp/127.0.0.1/9464 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3 && grep -qx ready <&3
      interval: 5s
      start_period: 2m
    stop_grace_period: 30s
    restart: unless-stopped

  # Ten years of four gauges in an hour. It runs once, since the same years again would be rejected as stale.
  gauges:
    <<: *driftline
    depends_on:
      engine: {condition: service_healthy}
    init: true
    entrypoint:
      - sh
      - -c
      - |
        test -e gauges.started && exit
        touch gauges.started
        driftline simulate --streams 4 --days 3650 --start 2015-01-01T00:00:00Z \
          $$(seq -f '--event=surge@%g' 40 300 3600) $$(seq -f '--event=stuck@%g+240' 60 300 3600) |
          driftline publish --config /etc/driftline/config.toml --pipeline tide --actor harbour --batch 10 --rate 1000 -

  forwarder:
    <<: *driftline
    depends_on:
      engine: {condition: service_healthy}
    command: forward --config /etc/driftline/config.toml --alertmanager http://alertmanager:9093 --listen 0.0.0.0:9465
    volumes: ["./compose/config.toml:/etc/driftline/config.toml:ro"]
    restart: unless-stopped

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_NODE_ID: 1
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:19093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # With the defaults, which ask for three brokers, transactions time out.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/19092"]
      interval: 5s
      start_period: 2m
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus:/etc/prometheus/driftline:ro
      - prometheus:/prometheus
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./compose/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      PROMETHEUS_URL: http://prometheus:9090
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/driftline.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    restart: unless-stopped

volumes:
  driftline:
  kafka:
  prometheus:
