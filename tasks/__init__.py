"""The work itself: plain functions and data, with no Prefect, Dask or MLflow."""
