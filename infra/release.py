"""The installed release, read once so that a running process keeps the one it started with."""

from importlib.metadata import version

RELEASE = version("thyroflow")
DASK = version("distributed")
