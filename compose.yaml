# The service on PostgreSQL. docs/guide/production.md shows how to make its secrets.
name: frauddesk

x-replica: &replica
  build: .
  command: [serve, /model, --host, 0.0.0.0]
  environment:
    FRAUDDESK_DB: postgresql://frauddesk@database/frauddesk
    PGPASSWORD: ${FRAUDDESK_DB_PASSWORD:?set it in .env}
    FRAUDDESK_API_KEY: ${FRAUDDESK_API_KEY:?set it in .env}
    FRAUDDESK_CARD_KEY: ${FRAUDDESK_CARD_KEY:?set it in .env}
    FRAUDDESK_WEBHOOK_SECRET: ${FRAUDDESK_WEBHOOK_SECRET:-}
    FRAUDDESK_STRIPE_SECRET: ${FRAUDDESK_STRIPE_SECRET:-}
    FRAUDDESK_ADYEN_HMAC_KEY: ${FRAUDDESK_ADYEN_HMAC_KEY:-}
  volumes:
    - type: bind
      source: ${FRAUDDESK_MODEL:-./model}
      target: /model
      read_only: true
      bind:
        create_host_path: false
    - compiled:/data
  depends_on:
    database:
      condition: service_healthy
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 45s

services:
  frauddesk:
    <<: *replica
    ports: ["127.0.0.1:8000:8000"]

  second:
    <<: *replica
    profiles: [replicas]
    ports: ["127.0.0.1:8001:8000"]

  database:
    image: postgres:15-bookworm
    environment:
      POSTGRES_USER: frauddesk
      POSTGRES_DB: frauddesk
      POSTGRES_PASSWORD: ${FRAUDDESK_DB_PASSWORD:?set it in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that sets up a new database answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, frauddesk]
      interval: 5s
      start_period: 1m
    shm_size: 256mb
    restart: unless-stopped

volumes:
  compiled:
  database:
