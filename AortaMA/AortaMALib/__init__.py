"""The AortaMA module: its logic, its result in the scene and its panel."""
