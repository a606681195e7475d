"""Importing a user's torch model: tracing it into steps, and giving those fixed-point formats."""
