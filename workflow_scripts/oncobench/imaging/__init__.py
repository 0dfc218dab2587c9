"""Pixels: mammograms, volumes and slides. Nothing here imports torch."""
