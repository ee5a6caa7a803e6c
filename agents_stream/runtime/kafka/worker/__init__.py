"""A worker: a consumer for each node, and a task for each partition."""
