"""Ma et al. as published: their networks, data handling and tables."""
