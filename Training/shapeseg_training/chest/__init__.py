"""Training and evaluation for the chest."""
