"""Training with rules."""
