"""Alembic's entry point: migrate within the caller's transaction, so all of it or none."""

from alembic import context

from thyroflow.registry.migrations import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"],
    version_table=VERSION_TABLE,
    render_as_batch=True,
)
context.run_migrations()
