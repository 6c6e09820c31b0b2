"""Labels for recorded drives: from the head's own surface, or from markers worn on it."""
