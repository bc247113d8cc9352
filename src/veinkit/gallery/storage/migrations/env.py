"""The Alembic environment. It runs in the transaction that is passed to `migrate_schema`."""

from alembic import context

from veinkit.gallery.storage.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
