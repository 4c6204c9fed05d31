"""Flow matching with straight paths (Lipman et al. 2023; Liu, Gong and Liu 2023)."""
