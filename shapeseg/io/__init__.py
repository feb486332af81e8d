"""Reading scans and radiographs, and writing results. The only place that knows LPS from RAS."""
