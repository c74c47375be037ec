FROM mambaorg/micromamba:2.3.2 AS renderers
RUN micromamba create --yes --prefix /tmp/programs --channel conda-forge \
    kubernetes-helm=4.2.0 kustomize=5.8.1 go-sops=3.13.1

FROM python:3.13-slim AS base
RUN useradd --uid 65532 --no-create-home holdfast
ENV PATH=/opt/holdfast/bin:$PATH

FROM base AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY charts/holdfast/files charts/holdfast/files
COPY cli cli
COPY libs libs
COPY services services
RUN python -m venv /opt/holdfast \
    && /opt/holdfast/bin/pip install --no-cache-dir --constraint constraints.txt .

# The next two stages serve docker-compose.yml alone.
FROM mambaorg/micromamba:2.3.2 AS control-plane-programs
RUN micromamba create --yes --prefix /tmp/programs --channel conda-forge \
    etcd=3.4.16 kubernetes-server=1.34.3 kubernetes-client=1.34.3 prometheus=2.34.0

FROM build AS control-plane
RUN install --directory --owner 65532 /state /data
COPY --from=control-plane-programs /tmp/programs/bin/etcd /tmp/programs/bin/kube-apiserver \
    /tmp/programs/bin/kubectl /tmp/programs/bin/prometheus /usr/local/bin/
USER 65532:65532

FROM base AS holdfast
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git openssh-client \
    && rm -r /var/lib/apt/lists/*
LABEL org.opencontainers.image.title="Holdfast" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=renderers /tmp/programs/bin/helm /tmp/programs/bin/kustomize /tmp/programs/bin/sops \
    /usr/local/bin/
COPY --from=build /opt/holdfast /opt/holdfast
USER 65532:65532
CMD ["holdfast", "--help"]
