"""Conversations: one task owns each key's state, history, queue and timers."""
