"""evalstore beside Phoenix and MLflow: the same rows, the same PostgreSQL, and one contender at work at a time.

A contender has `load`, `export`, `first_page`, `find_deep_page`, `deep_page`, `filter`, `search` and `add`.
Those that select return how many examples they found, so that a quick wrong answer cannot win.
Replies are parsed with msgspec, since the client shares the servers' cores.
"""
