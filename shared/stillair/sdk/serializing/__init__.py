"""Values that are not JSON: taking them apart and rebuilding them, with no pickle."""
