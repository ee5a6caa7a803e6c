"""The checks that read text offline, with no key."""
