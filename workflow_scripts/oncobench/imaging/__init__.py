"""Pixels: mammograms, volumes, slides and their encoders."""
