"""The Prefect flows, one per file, and the ways to start them."""
