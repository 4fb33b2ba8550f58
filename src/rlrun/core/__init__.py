"""The data that parts exchange, components, errors, random streams and the step clock."""
