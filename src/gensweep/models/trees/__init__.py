"""Boosted trees that model a table one column at a time, each value by yes/no questions."""
