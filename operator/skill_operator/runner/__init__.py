"""The runner: the process that runs a revision's calls, each in a sandbox of its own.

A request arrives in `server/`, and `call/` turns it into a reply. `launch/` starts its process,
`sandbox/` confines that process, and `inside/` runs within it. Each of these imports only the ones
after it.

This folder is copied alone into foreign images, so it uses only the standard library and relative
imports.
"""
