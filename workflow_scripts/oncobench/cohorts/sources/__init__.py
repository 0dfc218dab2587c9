"""One module per dataset. Nothing downstream knows a dataset's name."""
