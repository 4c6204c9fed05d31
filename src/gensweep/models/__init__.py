"""Lightning modules: how each family is trained."""
