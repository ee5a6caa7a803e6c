"""What a task does with each record, by the kind of node that it serves."""
