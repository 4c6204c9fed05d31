"""A neural spline flow (Durkan, Bekasov, Murray and Papamakarios 2019)."""
