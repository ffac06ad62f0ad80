# shellcheck shell=bash disable=SC2154
# The two container engines that can be behind Compose. Each serves /run/engine.sock, and starts with no container.

start_docker() {
  protect_kernel_settings
  echo '{"deprecated-key-path": "/run/key.json"}' >/run/daemon.json
  dockerd --config-file /run/daemon.json --host unix:///run/engine.sock --data-root "$scratch/docker" \
    --default-ulimit nofile=16384:16384 --oom-score-adjust 0 &>"$scratch/dockerd.log" &
  eventually engine_api /_ping
  podman save --quiet --multi-image-archive localhost/myelin:check docker.io/library/postgres:17 |
    engine_api /images/load --request POST --upload-file - >/dev/null
}

start_podman() {
  podman rm --all --force --time 0 &>/dev/null
  podman volume rm --all >/dev/null
  podman system service --time 0 unix:///run/engine.sock 2>/dev/null &
  eventually engine_api /_ping
  # Podman leaves the timing of health checks to systemd.
  while sleep 3; do
    podman ps --quiet | xargs --no-run-if-empty --max-args=1 podman healthcheck run || true
  done &>/dev/null &
}

engine_api() { curl --silent --show-error --fail --unix-socket /run/engine.sock "${@:2}" "http://localhost$1"; }
