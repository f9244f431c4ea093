"""The frontier, which decides what to fetch and render next.

It does no I/O and knows nothing of Dask: it is given a clock, and hands over the rows that are to
be stored. Other parts use `frontier.Frontier`, `view.FrontierView`, `sampling.Sampler`, `states`
and `ids`. The remaining modules are its insides, and import-linter keeps them so.
"""
