"""`skillctl lint`: its options, its output, and the checks that need more than a skill's files.

The checks that need only the files are in loader/lint/.
"""
