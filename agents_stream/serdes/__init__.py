"""Records in the formats of a schema registry: reading events, and writing what is published."""
