"""A user's own table: choosing a model for it, and judging samples against it."""
