"""The pandas front end."""
