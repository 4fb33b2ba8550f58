"""Many runs from one command: planning them, launching them, and searching among them."""
