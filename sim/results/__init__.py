"""The result tables: their columns, and how they are built, read and migrated."""
