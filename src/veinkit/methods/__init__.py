"""The interface of recognition methods, the built-in methods, and the recognizer that runs them."""
