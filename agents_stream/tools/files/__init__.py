"""The tools that work on files, and what they share."""
