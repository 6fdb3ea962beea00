"""DynamicSLICE: the lagged effects of a series, and its networks within moments and subjects.

`clock` puts the rows in time, and `steady` frees them of wandering and of patterns. `effects`
chooses what each column follows: `regressions` fits a `process`, `subsets` searches, and `hidden`
allows for what was not measured. `between` compares the subjects, `result` words it, and `graph`
runs them all.
"""

from slice_miqp.methods.dynamic.graph import DynamicMethod, dynamic_graph

__all__ = ["DynamicMethod", "dynamic_graph"]
