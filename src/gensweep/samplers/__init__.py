"""What every family's stored network has in common, and the parts that several families share."""
