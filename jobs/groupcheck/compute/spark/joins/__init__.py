"""Joining on Spark, in the order in which the data moves.

`members` describes the cluster that splitting left each record in. `candidates` pairs records of different clusters.
`suitors` compares them, and gathers each cluster's suitors in a row. `trees` lets the network and the labels join them.
`comparisons` keeps what `suitors` compared, for the next run. Training reads the rows of `suitors`, and `coverage`
measures what they miss. `look_alikes` samples the candidates between whole groups, for the self-taught model.
"""
