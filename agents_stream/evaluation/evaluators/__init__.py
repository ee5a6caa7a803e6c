"""Evaluators: each scores one run of a case from 0 to 1."""
