"""The kinds of outcome. Nothing here imports torch."""
