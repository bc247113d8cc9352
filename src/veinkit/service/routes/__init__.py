"""The HTTP routes. A route function's parameter names are the public names of its form and query fields."""
