"""The routes that only the console calls. They may change in any release."""
