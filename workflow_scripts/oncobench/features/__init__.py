"""Backbones and encoders, their weights, and the devices that they run on."""
