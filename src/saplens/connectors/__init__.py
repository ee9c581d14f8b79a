"""Rows from files, SQL databases and Spark."""
