# Stand-ins for the Dockerfile's base images, for a machine that reaches no image registry.
FROM scratch AS debian
COPY debian /

FROM debian AS micromamba
COPY micromamba /usr/bin/
RUN useradd --uid 57439 --create-home mambauser
USER mambauser

FROM debian AS python
# Outside /usr/local, so that Python's libraries cannot stand in for one that the image lacks.
RUN --mount=source=micromamba,target=/run/micromamba \
    /run/micromamba create --yes --root-prefix /tmp/conda --prefix /opt/python \
        --channel conda-forge python=3.13 pip \
    && ln -s /opt/python/bin/python /usr/local/bin/ && rm -r /tmp/conda
ENV PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin
