"""Task families, and the batched interface that they are stepped through."""
