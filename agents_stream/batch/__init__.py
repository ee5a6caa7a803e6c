"""Reading users' files, sending them through a flow and writing the results."""
