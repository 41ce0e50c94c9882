"""Files in, contract, settings and diagnostics out. No network and no processes."""
