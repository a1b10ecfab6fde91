"""Every method with no flags, on small environments of the kinds that users write."""
