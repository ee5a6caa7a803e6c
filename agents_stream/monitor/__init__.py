"""The monitor: a Faust app that turns the trace topic into metrics, alerts and a run store."""
