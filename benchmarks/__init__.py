"""Each row times the product beside a plain baseline, and checks that their results agree."""
