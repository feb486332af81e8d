"""Warnings about how a run went. They cast no doubt on its values, and telling them apart needs no torch."""

CPU_INSTEAD = "The CPU did the work, because the graphics card"
"""How the warning of `shapeseg.devices.with_cpu_fallback` starts."""
