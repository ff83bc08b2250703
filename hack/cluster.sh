# shellcheck shell=bash
# What real-apiserver, real-node and vm-node share. Each runs twice: first to install what it needs,
# and then again inside private namespaces, where it starts the cluster and runs the command.

hack=$(realpath "$(dirname "$0")")
self=$(basename "$0")
export CONTAINERD_SUPPRESS_DEPRECATION_WARNINGS=1
gates=--feature-gates=${GATES:-}

refuse() {
  echo "$self: $1" >&2
  echo "usage: $0 VERSION -- COMMAND... (--help says more)" >&2
  exit 2
}

# read_arguments sets version, minor and command.
read_arguments() {
  [[ ${1:-} == -h || ${1:-} == --help ]] && { sed -n '2,/^set /s/^# \?//p' "$0"; exit; }
  [[ $# -gt 0 ]] || refuse "no version given"
  [[ $1 =~ ^1\.([0-9]+)(\.[0-9]+)?$ ]] || refuse "'$1' is not a Kubernetes version, such as 1.37 or 1.37.2"
  minor=${BASH_REMATCH[1]} version=$1
  [[ -n ${BASH_REMATCH[2]} ]] || version=$(grep -m1 "^1\.$minor\." "$hack/versions") || refuse "hack/versions has no release of $1"
  [[ ${2:-} == -- ]] || refuse "expected -- after the version"
  [[ $# -gt 2 ]] || refuse "no command given"
  command=("${@:3}")
}

is_outside() { [[ ${INSIDE_CLUSTER:-} != "$self" ]]; }

# use NAME... puts what hack/install has under these names on PATH.
use() {
  local folders
  folders=$("$hack/install" "$@")
  export PATH=$folders:$PATH
}

use_debian() {
  [[ $(dpkg-query -Wf '${db:Status-Status}\n' "$@" 2>&1 | sort -u) == installed ]] && return
  apt-get update -q >&2
  DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "$@" >&2
}

# enter runs this script again in private namespaces, so that all it starts ends with it.
enter() {
  local private=(--net --mount --uts --pid --fork --kill-child --mount-proc)
  [[ $EUID == 0 ]] || private+=(--map-root-user)
  CLUSTER_DIR=$(mktemp -d)
  trap 'rm -rf "$CLUSTER_DIR"' EXIT
  # What is unset describes some other cluster.
  env -u PODUPDATE_CONTEXT -u PODUPDATE_IMAGE -u PODUPDATE_PULL_IMAGE -u REAL_NODE_CGROUP \
    INSIDE_CLUSTER="$self" CLUSTER_DIR="$CLUSTER_DIR" PODUPDATE_REQUIRE_CLUSTER=1 \
    KUBECONFIG="$CLUSTER_DIR/kubeconfig" PODUPDATE_KUBECONFIG="$CLUSTER_DIR/kubeconfig" \
    "$@" unshare "${private[@]}" "$0" "$version" -- "${command[@]}"
}

wait_for() {
  local until=$((SECONDS + 300))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < until)) || { echo "$self: gave up waiting for: $*" >&2; tail -n 15 "$CLUSTER_DIR"/*.log >&2; exit 1; }
    sleep 0.2
  done
}

# start NAME COMMAND... runs a server in the background, with a log of that name.
start() { "${@:2}" >"$CLUSTER_DIR/$1.log" 2>&1 & }

# kubeconfig HOST
kubeconfig() {
  cat <<EOF
{"apiVersion":"v1","kind":"Config","current-context":"c",
 "clusters":[{"name":"c","cluster":{"server":"https://$1:6443","insecure-skip-tls-verify":true}}],
 "users":[{"name":"u","user":{"token":"local"}}],"contexts":[{"name":"c","context":{"cluster":"c","user":"u"}}]}
EOF
}

start_apiserver() {
  local d=$CLUSTER_DIR
  ip link set lo up
  mkdir "$d/etcd"
  mount -t tmpfs tmpfs "$d/etcd"
  openssl genrsa -out "$d/sa.key" 2048 2>/dev/null
  echo 'local,admin,1,system:masters' >"$d/tokens"
  kubeconfig 127.0.0.1 >"$KUBECONFIG"
  start etcd etcd --data-dir "$d/etcd" --listen-client-urls http://127.0.0.1:2379 \
    --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380
  start apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir "$d/certs" --bind-address 127.0.0.1 \
    --advertise-address 127.0.0.1 --endpoint-reconciler-type none --token-auth-file "$d/tokens" \
    --service-account-key-file "$d/sa.key" --service-account-signing-key-file "$d/sa.key" \
    --service-account-issuer https://example.test --service-cluster-ip-range 10.96.0.0/24 \
    --authorization-mode RBAC --kubelet-preferred-address-types InternalIP "$gates"
}

# Each controller has its own service account, as on real clusters, so admission sees which one acts.
start_controllers() {
  local common=(--kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false "$gates")
  wait_for kubectl get --raw /readyz
  # The ttl controller would undo a test's annotation of how long the kubelet may cache settings.
  start controller-manager kube-controller-manager "${common[@]}" --use-service-account-credentials --controllers '*,-ttl' \
    --root-ca-file "$CLUSTER_DIR/certs/apiserver.crt" --service-account-private-key-file "$CLUSTER_DIR/sa.key"
  start scheduler kube-scheduler "${common[@]}"
}

# start_registry serves the test images as localhost:5000/app. It pushes them through a running containerd.
start_registry() {
  echo '{version: 0.1, storage: {inmemory: {}}, http: {addr: "127.0.0.1:5000"}}' >"$CLUSTER_DIR/registry.yaml"
  start registry docker-registry serve "$CLUSTER_DIR/registry.yaml"
  # From 1.35, a kubelet that has pulled an image asks the registry again for its other names. So these
  # differ from the images that are side-loaded, whose names no registry knows.
  AUTHOR=registry "$hack/test-images" "$CLUSTER_DIR/pushed"
  wait_for ctr version
  wait_for busybox wget -qO- http://127.0.0.1:5000/v2/
  load_images push "$CLUSTER_DIR/pushed"
  for tag in v1 v1-alias v2 v3 crash; do
    ctr -n push images push --plain-http "localhost:5000/app:$tag" "example.test/app:$tag" >/dev/null
  done
}

# load_images NAMESPACE FOLDER
load_images() {
  for archive in "$2"/*.tar; do ctr -n "$1" images import "$archive" >/dev/null; done
}

# cni_config and kubelet_config print what both kinds of node have in common.
cni_config() {
  echo '{"cniVersion":"0.4.0","name":"pods","plugins":[{"type":"bridge","bridge":"pods0","isDefaultGateway":true,
    "ipam":{"type":"host-local","subnet":"10.88.0.0/24"}}]}'
}

kubelet_config() {
  cat <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
failSwapOn: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
resolvConf: ""
# Tests run side by side, and one's slow pull must not hold up another's.
serializeImagePulls: false
registryPullQPS: 0
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
EOF
}

# run_on_node runs the command once pods can be made and started.
run_on_node() {
  wait_for kubectl wait --for=condition=Ready node/node --timeout=1s
  wait_for kubectl get serviceaccount default
  wait_for kubectl get configmap kube-root-ca.crt
  "${command[@]}"
}
