"""Everyday batch jobs: text, JSON, nested data, windows and writes."""
