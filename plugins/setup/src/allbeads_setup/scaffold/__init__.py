"""`ab plugins new`: generates a plugin package with a working example and its tests."""
