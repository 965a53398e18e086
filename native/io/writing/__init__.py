"""Encodes a task's rows as files. Spark, or a table format's library, names them, stores them and commits them."""
