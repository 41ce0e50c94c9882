"""The steps that a call passes before it is executed."""
