"""The process that runs a revision's calls, each in a sandbox of its own.

Standard library only, with relative imports: this folder is copied alone into foreign images.
"""
