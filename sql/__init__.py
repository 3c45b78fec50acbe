"""The schema, views, macros and query templates, as package data."""
