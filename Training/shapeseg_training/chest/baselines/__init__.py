"""What the paper compares shape regression with. None of it runs in the product."""
