"""Indexes of documents, with hybrid search by embeddings and BM25."""
