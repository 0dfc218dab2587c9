"""One file per mammography model."""
