"""The genes and pathways that go with a score."""
