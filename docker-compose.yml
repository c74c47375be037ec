# A local control plane with the services and Prometheus. See docs/guides/sandbox.md.
name: holdfast

x-confined: &confined
  # conda-forge builds etcd and kube-apiserver for no other Linux, so arm64 has to emulate.
  platform: linux/amd64
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]

x-control-plane: &control-plane
  <<: *confined
  build: {context: ., target: control-plane}
  environment: {KUBECONFIG: /state/kubeconfig, HOME: /tmp}
  volumes: ["state:/state:ro"]

x-service: &service
  <<: *confined
  build: {context: ., target: holdfast}
  restart: unless-stopped
  stop_grace_period: 40s
  environment:
    KUBECONFIG: /state/kubeconfig
    HOLDFAST_METRICS_BIND_ADDRESS: "0.0.0.0:8080"
    HOLDFAST_HEALTH_PROBE_BIND_ADDRESS: "127.0.0.1:8081"
  volumes: ["state:/state:ro"]
  depends_on:
    crds: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python, -c, &fetch "import sys, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(sys.argv[1])", "http://127.0.0.1:8081/readyz"]
    interval: 5s
    retries: 12

services:
  credentials:
    <<: *control-plane
    command:
      - python
      - -m
      - holdfast_sandbox.credentials
      - /state
      - --server=https://kube-apiserver:6443
      - --host-server=https://127.0.0.1:6443
    volumes: ["state:/state"]

  etcd:
    <<: *control-plane
    command:
      - etcd
      - --data-dir=/data/etcd
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --listen-peer-urls=http://127.0.0.1:2380
    volumes: ["etcd:/data"]
    # It has no authentication, so only the API server may reach it.
    networks: [storage]
    healthcheck:
      test: [CMD, python, -c, *fetch, "http://127.0.0.1:2379/health"]
      interval: 2s
      retries: 30

  kube-apiserver:
    <<: *control-plane
    command:
      - kube-apiserver
      - --etcd-servers=http://etcd:2379
      - --bind-address=0.0.0.0
      - --secure-port=6443
      - --advertise-address=127.0.0.1
      - --endpoint-reconciler-type=none
      - --tls-cert-file=/state/serving/tls.crt
      - --tls-private-key-file=/state/serving/tls.key
      - --token-auth-file=/state/tokens.csv
      - --authorization-mode=RBAC
      - --service-account-issuer=https://kubernetes.default.svc
      - --service-account-key-file=/state/service-account.key
      - --service-account-signing-key-file=/state/service-account.key
      - --service-cluster-ip-range=10.96.0.0/16
    networks: [default, storage]
    ports: ["127.0.0.1:6443:6443"]
    depends_on:
      credentials: {condition: service_completed_successfully}
      etcd: {condition: service_healthy}
    healthcheck:
      test: [CMD, kubectl, get, --raw=/readyz]
      interval: 2s
      retries: 60

  crds:
    <<: *control-plane
    command:
      - sh
      - -c
      - >-
        holdfast crds | kubectl apply --server-side --force-conflicts -f -
        && kubectl wait --for=condition=Established crds --all
    depends_on:
      kube-apiserver: {condition: service_healthy}

  component-gc:
    <<: *service
    command: [holdfast-component-gc]

  registry-protection:
    <<: *service
    command: [holdfast-registry-protection]

  crdwatch:
    <<: *service
    command: [holdfast-crdwatch]

  component-reconciler:
    <<: *service
    command: [holdfast-component-reconciler]

  recycle-bin:
    <<: *service
    command: [holdfast-recycle-bin]

  notifier:
    <<: *service
    command: [holdfast-notifier]

  prometheus:
    <<: *control-plane
    command:
      - prometheus
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/tmp/prometheus
      - --web.listen-address=0.0.0.0:9090
    volumes:
      - ./examples/prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ./charts/holdfast/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      test: [CMD, python, -c, *fetch, "http://127.0.0.1:9090/-/ready"]
      interval: 5s
      retries: 12

networks:
  storage: {internal: true}

volumes:
  state:
  etcd:
