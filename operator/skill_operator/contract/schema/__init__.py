"""JSON Schema, and what it does to each call's input and output."""
