FROM docker.io/mambaorg/micromamba:2.3.2 AS renderers
ENV CONDA_PKGS_DIRS=/tmp/packages
RUN micromamba create --yes --prefix /tmp/programs --channel conda-forge \
    kubernetes-helm=4.2.0 kustomize=5.8.1 go-sops=3.13.1
# A package's licence files are not installed with it, and stay where it was unpacked.
RUN mkdir /tmp/licenses && for program in helm kustomize sops; do \
        cp -r "$(find /tmp/packages -type d -path "*$program-[0-9]*/info/licenses")" \
            "/tmp/licenses/$program" || exit; \
    done

FROM docker.io/library/python:3.13-slim AS base
RUN groupadd --gid 65532 holdfast && useradd --uid 65532 --gid 65532 --no-create-home holdfast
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
FROM docker.io/mambaorg/micromamba:2.3.2 AS control-plane-programs
RUN micromamba create --yes --prefix /tmp/programs --channel conda-forge \
    etcd=3.4.16 kubernetes-server=1.34.3 kubernetes-client=1.34.3 prometheus=2.34.0

FROM build AS control-plane
RUN install --directory --owner 65532 /state /data
COPY --from=control-plane-programs --chown=0:0 \
    /tmp/programs/bin/etcd /tmp/programs/bin/kube-apiserver \
    /tmp/programs/bin/kubectl /tmp/programs/bin/prometheus /usr/local/bin/
USER 65532:65532

FROM base AS holdfast
# With libnss-wrapper, ssh runs under a uid that /etc/passwd lacks.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends git libnss-wrapper openssh-client \
    && rm -r /var/lib/apt/lists/*
LABEL org.opencontainers.image.title="Holdfast" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=renderers --chown=0:0 \
    /tmp/programs/bin/helm /tmp/programs/bin/kustomize /tmp/programs/bin/sops /usr/local/bin/
COPY --from=renderers --chown=0:0 /tmp/licenses /usr/local/share/licenses
COPY --from=build /opt/holdfast /opt/holdfast
USER 65532:65532
CMD ["holdfast", "--help"]
