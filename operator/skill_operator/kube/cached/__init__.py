"""The small, frozen forms in which stores hold objects. None of them keeps a skill's files."""
