"""The Python API, over either runtime."""
