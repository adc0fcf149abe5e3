"""The XCom backends and secrets backends that a team names in its options, and their base classes."""
