"""The validated configuration, one module per stage."""
