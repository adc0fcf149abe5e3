"""`ObjectStoragePath`. Only code that uses it imports this package, and so fsspec."""
