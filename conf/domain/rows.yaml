# Rows of numbers or categories.
