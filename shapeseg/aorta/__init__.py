"""From a CT to the aorta's outer wall and its measurements."""
