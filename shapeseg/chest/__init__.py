"""From a frontal chest radiograph to 166 landmarks and their measurements."""
