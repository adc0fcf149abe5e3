"""`stillair tasks replay`: a deployed stack's try, run on this machine with the working copy."""
