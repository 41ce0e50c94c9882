"""What every layer uses: errors, the clock, logs and the work queue."""
