"""A file for each subject, with its JSON routes (`api`) and its `pages`.

A page only reads, and its address holds all of its state. It makes its changes through the JSON routes.
"""
