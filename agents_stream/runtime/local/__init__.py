"""The local runtime: the engine in one process, with topics in memory and no broker."""
