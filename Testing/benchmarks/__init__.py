"""`make bench`, and the check of how exact measuring is."""
