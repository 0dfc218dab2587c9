"""From a dataset as downloaded to an audited split."""
