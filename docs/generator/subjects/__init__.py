"""A module for each subject. Its `BLOCKS` are found without being listed anywhere."""
