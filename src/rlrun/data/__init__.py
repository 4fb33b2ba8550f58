"""Datasets and tables of logs, read and written."""
