"""What thyroflow runs on: settings, services, the cluster, storage and alerts."""

import os

# Prefect and MLflow decide on telemetry as they are imported, perhaps before any service starts.
os.environ.update(DO_NOT_TRACK="1", MLFLOW_DISABLE_TELEMETRY="true")
