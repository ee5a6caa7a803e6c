"""What every other package builds on: errors, JSON, logging, secrets and component declarations."""
