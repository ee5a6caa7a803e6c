"""What a node's logic works with: the run's context, the step, its spans and its outcome."""
