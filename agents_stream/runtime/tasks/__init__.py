"""Exactly-once work on partitions: consumer, task, tenure and journal, outermost first."""
