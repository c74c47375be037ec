name: CI
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/cache@v4
        with:
          path: ~/.cache/holdfast/programs
          key: programs-${{ hashFiles('libs/sandbox/holdfast_sandbox/programs.py') }}
      - run: make test
      - run: make test-packaging

  compatibility:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false, fetch-depth: 0}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - run: make test-upgrade
      - run: make test-scale
      - run: make test-oldest

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.13"}
      - run: sudo apt-get update && sudo apt-get install --yes buildah bubblewrap
      - run: make install
      - run: sudo make test-image BASES=real

  compose:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: docker compose up --build --wait
      - name: Deploy the tutorial
        run: |
          docker compose exec -T kube-apiserver kubectl apply -f - < examples/tutorial.yaml
          docker compose exec -T kube-apiserver kubectl wait --for=condition=Ready components.core.cs.sap.com/hello
      - if: failure()
        run: docker compose logs

  kind:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: azure/setup-helm@v4
      - uses: helm/kind-action@v1
        with: {install_only: true}
      - run: make kind ARGS=--set=crds.solar=true,webhook.enabled=true,recycleBin.enabled=true
      - name: Deploy the tutorial
        run: |
          kubectl apply -f examples/tutorial.yaml
          kubectl wait --for=condition=Ready components.core.cs.sap.com/hello
          kubectl delete -f examples/tutorial.yaml --timeout=1m
      - if: failure()
        run: kubectl logs --namespace holdfast --selector app.kubernetes.io/name=holdfast --prefix --tail=200
      - run: helm uninstall holdfast --namespace holdfast --wait
