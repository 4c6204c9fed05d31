"""RealNVP (Dinh, Sohl-Dickstein and Bengio 2017)."""
