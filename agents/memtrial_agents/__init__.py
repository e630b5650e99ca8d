"""What talks to an agent or a model."""
