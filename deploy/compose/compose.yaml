# Two nodes that share one limit through Redis:
#
#   docker compose up --build --wait
name: sluice

x-node: &node
  build: ../..
  restart: unless-stopped
  # Longer than the Caddyfile's grace_period, so that a node exits before it is killed.
  stop_grace_period: 10s
  depends_on:
    redis:
      condition: service_healthy

# A connection from the host reaches a node from the network's gateway, so all of the
# host's programs are one client. The directory is mounted, not the Caddyfile, since a
# mounted file goes stale when an editor replaces it.
services:
  node1:
    <<: *node
    ports: ["127.0.0.1:8081:8080"]
    volumes: [".:/etc/caddy:ro", "password:/run/redis:ro", "node1:/data"]

  node2:
    <<: *node
    ports: ["127.0.0.1:8082:8080"]
    volumes: [".:/etc/caddy:ro", "password:/run/redis:ro", "node2:/data"]

  redis:
    image: redis:8-alpine
    restart: unless-stopped
    # The first start makes up a password, so that no two installations share one.
    entrypoint:
      - sh
      - -ec
      - |
        file=/run/redis/password
        [ -s "$$file" ] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >"$$file"
        exec docker-entrypoint.sh "$$@" --requirepass "$$(cat "$$file")"
      - sh
    # An evicted or forgotten count is a fresh quota for its client.
    command: redis-server --maxmemory 256mb --maxmemory-policy noeviction --appendonly yes
    healthcheck:
      test: REDISCLI_AUTH=$$(cat /run/redis/password) redis-cli ping | grep -q PONG
      interval: 2s
      start_period: 30s
    volumes: ["password:/run/redis", "redis:/data"]

volumes:
  node1:
  node2:
  password:
  redis:
