"""Model providers, behind one layer of retries and rate limits."""
