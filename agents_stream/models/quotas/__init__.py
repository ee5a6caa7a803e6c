"""`quota: NAME`: rate limits that several models, flows and workers share."""
