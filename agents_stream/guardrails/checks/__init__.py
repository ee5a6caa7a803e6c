"""What a guardrail can look for, one file per check."""
