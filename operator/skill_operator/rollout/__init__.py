"""What should serve, decided from what is observed. Pure: drivers do the work."""
