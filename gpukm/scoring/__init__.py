"""How well labels fit the rows. `gpukm.scores` and `choose_k` both compute their scores here."""
