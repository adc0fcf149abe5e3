"""XCom values as JSON: taking apart those that are not JSON, and rebuilding them with no pickle."""
