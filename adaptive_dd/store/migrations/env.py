"""What Alembic runs to apply the migrations, on the connection that `migrate` hands it."""

from alembic import context

from adaptive_dd.store.migrations import VERSION_TABLE

context.configure(context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
