"""How flows use Prefect and Dask: stages, deployments, schedules and executors."""
