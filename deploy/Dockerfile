# From the repository's root: docker build -f deploy/Dockerfile -t streameval .
FROM python:3.11.13-slim-bookworm AS runtime

FROM runtime AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY streameval streameval
RUN python -m venv /opt/streameval && /opt/streameval/bin/pip install --no-cache-dir '.[avro,msk,protobuf]'

FROM runtime
# A new named volume takes this directory's owner.
RUN groupadd --gid 10001 streameval \
    && useradd --uid 10001 --gid 10001 --no-create-home streameval \
    && install -d -o 10001 -g 10001 /var/lib/streameval
COPY --from=build /opt/streameval /opt/streameval
# Loopback, the default, can't be reached from outside the container. This user has no home, so
# its default state is under /var/lib/streameval.
ENV PATH=/opt/streameval/bin:$PATH STREAMEVAL_LISTEN=0.0.0.0:8464 XDG_STATE_HOME=/var/lib
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
EXPOSE 8464
ENTRYPOINT ["streameval"]
CMD ["--help"]
