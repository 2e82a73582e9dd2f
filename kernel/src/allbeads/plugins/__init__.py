"""Plugin discovery, loading and hook calls."""
