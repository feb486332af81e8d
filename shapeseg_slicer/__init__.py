"""What both Slicer modules share: the worker's client, the first-run install, scene helpers and the panel's frame."""
