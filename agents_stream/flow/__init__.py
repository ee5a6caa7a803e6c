"""Loading and checking a flow file, and routing a run between its nodes."""
