# Build from the root of the checkout: docker build -f infra/deploy/Dockerfile -t thyroflow .
FROM python:3.11-slim

# XGBoost needs OpenMP's runtime.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY . .
RUN pip install --no-cache-dir -c requirements.txt .

# A new volume takes its owner from the folder that it covers.
RUN useradd --uid 1000 --create-home thyroflow \
    && install --directory --owner thyroflow --mode 700 /var/lib/thyroflow /etc/thyroflow/tls
USER thyroflow
ENV THYROFLOW_HOME=/var/lib/thyroflow DO_NOT_TRACK=1 MLFLOW_DISABLE_TELEMETRY=true
WORKDIR /home/thyroflow
CMD ["thyroflow", "--help"]
