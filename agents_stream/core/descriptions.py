"""Whether declarations take their fields' docstrings as descriptions, for schemas and forms.

pydantic reads the source to find them, which is a third of a command's start. So a command that
shows none turns this off, before it imports any declaration.
"""

wanted = True
