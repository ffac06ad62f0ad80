# shellcheck shell=bash disable=SC2154
# A Kubernetes API server with its controllers, in the check's own network namespace.

node_address=192.0.2.1

start_control_plane() {
  local pki=$scratch/pki admin
  admin=$(openssl rand -hex 16)
  mkdir "$pki"
  openssl genrsa -out "$pki/accounts.key" 2048
  echo "$admin,admin,1,system:masters" >"$pki/tokens.csv"
  # Services need a default route. This one leads to a bridge with nothing on it.
  ip link add node type bridge
  ip address add $node_address/24 dev node
  ip link set node up
  ip route add default dev node

  etcd --data-dir /run/etcd &>"$scratch/etcd.log" &
  kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$node_address --cert-dir="$pki" \
    --token-auth-file="$pki/tokens.csv" --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/24 \
    --service-account-issuer=https://localhost --service-account-key-file="$pki/accounts.key" \
    --service-account-signing-key-file="$pki/accounts.key" --kubelet-preferred-address-types=InternalIP \
    &>"$scratch/apiserver.log" &
  eventually test -s "$pki/apiserver.crt"

  export KUBECONFIG=$scratch/kubeconfig KUBECACHEDIR=$scratch/kubecache
  {
    kubectl config set-cluster check --server=https://$node_address:6443 --certificate-authority="$pki/apiserver.crt"
    kubectl config set-credentials check --token="$admin"
    kubectl config set-context check --cluster=check --user=check
    kubectl config use-context check
  } >/dev/null
  eventually kubectl get --raw /readyz
  kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 \
    --controllers=deployment,replicaset,horizontalpodautoscaling,disruption,endpointslice,garbagecollector \
    --controllers=persistentvolume-binder,pvc-protection \
    &>"$scratch/controllers.log" &
}

# The Prometheus Operator's definition is not at hand, so this one accepts any fields.
define_service_monitors() {
  kubectl apply --filename - <<EOF
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: servicemonitors.monitoring.coreos.com }
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: { kind: ServiceMonitor, plural: servicemonitors }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true }
EOF
}
