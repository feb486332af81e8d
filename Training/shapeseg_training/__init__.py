"""Trains and evaluates ShapeSeg's models."""
