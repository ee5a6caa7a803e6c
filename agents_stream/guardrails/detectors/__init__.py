"""Detectors: checks that scan text on the worker's own CPU, with no API key."""
