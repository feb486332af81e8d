"""Training and evaluation for the aorta."""
