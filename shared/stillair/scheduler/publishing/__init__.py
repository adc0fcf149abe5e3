"""Publishing that the stack does by itself: documents sent to the API, and parsing files again."""
