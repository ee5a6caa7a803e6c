"""What every other package builds on: tokens, outcomes, errors and expressions."""
