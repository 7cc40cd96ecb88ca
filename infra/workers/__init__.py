"""The workers' side of the cluster."""
