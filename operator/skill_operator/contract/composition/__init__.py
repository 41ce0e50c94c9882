"""What a skill says in order to build on others: its settings and mocks, and a workflow."""
