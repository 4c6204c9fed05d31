"""A sweep's tables and figures. It reads only what the sweep has stored."""
