"""What a mammography model looked at, and how well that holds up."""
