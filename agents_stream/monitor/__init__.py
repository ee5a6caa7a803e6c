"""The Faust app over the trace topic: metrics, alerts and the run store."""
