# shellcheck shell=bash disable=SC2154
# One real node for control-plane.sh: containerd, the kubelet, kube-proxy and a resolver. It enforces no network policy.

start_node() {
  confine_node
  start_containerd
  cat >"$scratch/kubelet.yaml" <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
clusterDNS: [$node_address]
clusterDomain: cluster.local
resolvConf: ""
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
failCgroupV1: false
evictionHard: { memory.available: 1Mi }
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
oomScoreAdj: 0
maxOpenFiles: 16384
syncFrequency: 10s
EOF
  kubelet --config="$scratch/kubelet.yaml" --kubeconfig="$KUBECONFIG" --hostname-override=node \
    --node-ip="$node_address" &>"$scratch/kubelet.log" &
  kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 &>"$scratch/scheduler.log" &
  kube-proxy --kubeconfig="$KUBECONFIG" --hostname-override=node --masquerade-all --oom-score-adj=0 \
    --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 \
    &>"$scratch/proxy.log" &
  mkdir /run/hosts
  dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/#/ --hostsdir=/run/hosts &>"$scratch/dns.log" &
  eventually kubectl wait --for=condition=Ready node/node
  # The controller that would lift this taint is not running.
  kubectl taint node node node.kubernetes.io/not-ready-
}

# Keeps the node's files and the kernel's settings apart from the machine's.
confine_node() {
  local folder setting
  for folder in /var/lib /var/log; do
    mkdir -p "$scratch$folder"
    mount --bind "$scratch$folder" $folder
  done
  protect_kernel_settings
  # The kubelet insists on setting these, so it gets plain files to write to.
  for setting in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}; do
    cat "/proc/sys/$setting" >"/run/${setting##*/}"
    mount --bind "/run/${setting##*/}" "/proc/sys/$setting"
  done
  mount --make-rshared /
  echo 1 >/proc/sys/net/ipv4/ip_forward
}

start_containerd() {
  mkdir /run/cni
  cat >/run/cni/pods.conflist <<EOF
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}
]}
EOF
  cat >"$scratch/containerd.toml" <<EOF
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:check"
restrict_oom_score_adj = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "/run/cni" }
EOF
  containerd --config "$scratch/containerd.toml" &>"$scratch/containerd.log" &
  eventually ctr version
  podman save --quiet --multi-image-archive localhost/{myelin,pause}:check | ctr --namespace k8s.io images import -
}

# Makes the current namespace's Services known to the resolver.
publish_services() {
  kubectl get services --output json |
    jq --raw-output '.items[] | "\(.spec.clusterIP) \(.metadata.name).\(.metadata.namespace).svc.cluster.local"' \
      >/run/hosts/services
}

# Binds each claim to a local folder, to which the kubelet applies fsGroup.
provide_volumes() {
  local claim name
  for claim in $(kubectl get pvc --output name); do
    name=$(kubectl get "$claim" --output 'jsonpath={.metadata.namespace}-{.metadata.name}')
    mkdir -p "/var/lib/volumes/$name"
    kubectl get "$claim" --output json | jq --arg name "$name" '{
      apiVersion: "v1", kind: "PersistentVolume", metadata: {name: $name},
      spec: {
        accessModes: .spec.accessModes, capacity: .spec.resources.requests, local: {path: "/var/lib/volumes/\($name)"},
        claimRef: {namespace: .metadata.namespace, name: .metadata.name, uid: .metadata.uid},
        nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: "kubernetes.io/os", operator: "Exists"}]}]}}
      }}' | kubectl create --filename - >/dev/null
  done
}
