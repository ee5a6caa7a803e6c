FROM python:3.12-slim

# Build with EXTRAS='[local]' to run a model inside the worker.
ARG EXTRAS=""
COPY pyproject.toml README.md /source/
COPY agents_stream /source/agents_stream
RUN pip install --no-cache-dir "/source${EXTRAS}" && rm -r /source && useradd --create-home worker
# A new volume takes this folder's owner. The monitor and the studio share it.
RUN install -d -o worker /data

USER worker
WORKDIR /flow
ENV AGENTS_STREAM_METRICS_HOST=0.0.0.0 AGENTS_STREAM_METRICS_PORT=9464
EXPOSE 8080 9464
ENTRYPOINT ["agents-stream"]
CMD ["worker", "flow.yaml"]
