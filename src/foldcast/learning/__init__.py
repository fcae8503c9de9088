"""Graph networks: their inputs, training and rollout."""
