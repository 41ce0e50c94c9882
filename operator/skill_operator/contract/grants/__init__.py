"""What a skill asks to reach. `policy/` decides whether it may."""
