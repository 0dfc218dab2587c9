"""Seeded synthetic cohorts, written in the formats of real ones."""
