# shellcheck shell=bash
# What the checks share. They keep their images in target/deploy, or in $MYELIN_CHECK_CACHE.
set -euo pipefail
here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
repo=$(realpath "$here/../..")
cache=${MYELIN_CHECK_CACHE:-$repo/target/deploy}
export PATH=$PATH:/usr/sbin PYTHONDONTWRITEBYTECODE=1
export CONTAINERS_CONF=$here/containers.conf CONTAINERS_STORAGE_CONF=/run/storage.conf

# Every key and password in the checks starts with this, and confinement.sh looks for it.
export secret=not-for-tools

step() { printf '\n== %s (%s s)\n' "$*" "$SECONDS"; }

fail() {
  printf 'FAILED: %s\n' "$*" >&2
  exit 1
}

expect() { [[ $2 == "$3" ]] || fail "$1: expected '$3', got '$2'"; }

# Repeats a command until it succeeds, and shows its last output if it never does.
eventually() {
  local deadline=$((SECONDS + 300)) output
  until output=$("$@" 2>&1); do
    ((SECONDS < deadline)) || fail "$*: $output"
    sleep 1
  done
}

# Starts the calling script again with its own mounts and processes, so that all that it starts ends with it.
# `isolate --net "$@"` also cuts it off from the network; `isolate --ipc "$@"` does not.
isolate() {
  if [[ -z ${scratch:-} || $$ != 1 ]]; then
    ((EUID == 0)) || fail "this check makes namespaces, which takes root"
    mkdir -p "$cache"
    scratch=$(mktemp -d "$cache/run.XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    # With this, the shell waits for the check to end before it cleans up.
    trap 'exit 130' INT TERM
    scratch=$scratch unshare "$1" --ipc --uts --mount --pid --mount-proc --kill-child bash "$0" "${@:2}"
    exit
  fi
  # The resolver's settings may be a link into /run.
  local resolver
  resolver=$(realpath -m /etc/resolv.conf)
  cp "$resolver" "$scratch/resolv.conf"
  mount -t tmpfs tmpfs /run
  mount -t tmpfs tmpfs /dev/shm
  [[ -e $resolver ]] || install -D -m 644 "$scratch/resolv.conf" "$resolver"
  [[ $1 != --net ]] || ip link set lo up
  printf '[storage]\ndriver = "overlay"\nrunroot = "/run/containers"\ngraphroot = "%s"\n' "$cache/images" \
    >"$CONTAINERS_STORAGE_CONF"
}

# Container engines tune the kernel, which the namespaces share with the machine.
protect_kernel_settings() {
  mount --bind --read-only /proc/sys/vm /proc/sys/vm
  mount --bind --read-only /proc/sys/kernel /proc/sys/kernel
}

# Serves the scripted model on the loopback of the container that this process is in, unless it has one.
serve_model_beside() {
  if [[ -z $(nsenter --net --target "$1" ss --no-header --listening --tcp sport 8089) ]]; then
    nsenter --net --target "$1" python3 "$here/model.py" 8089 &
    eventually nsenter --net --target "$1" bash -c ': </dev/tcp/127.0.0.1/8089'
  fi
}

# Shows that confinement.sh finds secrets when nothing confines it. The arguments run a command in the engine's container.
expect_secrets_without_sandbox() {
  local found
  found=$("$@" bash -s <"$here/confinement.sh")
  [[ $found == *"exposed: "*token* && $found == *"exposed: /proc/1/environ"* ]] ||
    fail "confinement.sh finds nothing even outside the sandbox: $found"
}

# Starts a workstation that dials the relay at an address with a credential, and calls it through its link.
expect_device_behind_relay() {
  local address=$1 link
  podman run --replace --detach --name device --network host --env "MYELIN_RELAY_TOKEN=$2" localhost/myelin:check \
    up --port 0 --remote-control --relay "http://$address" --insecure-no-tls >/dev/null
  eventually device_link
  link=$(device_link)
  expect "the device's answer through the relay" "$(curl --silent --noproxy '*' --connect-to "::$address" \
    --header "Authorization: Bearer ${link#*#token=}" "${link%/#*}/api/v1/sessions" | jq .code)" 0
  podman rm --force device >/dev/null
  echo "A device answered at ${link%#*}"
}

device_link() { podman exec device cat /var/lib/myelin/remote-control.link; }
