"""From neighbours to answers. The estimators, the cluster and the model all vote through here, and it learns nothing.

1. `neighbourhoods` searches for each query's voters. A *voter* is a group of equal rows, with their total weight.
2. `weights` says how much each voter's vote counts: by a weight kernel, and with ties at the k-th distance shared.
3. `aggregate` turns the weighted votes into class shares, means or quantiles.

`tuning` scores many rules on one search, and `lof` is the local outlier factor on the same neighbourhoods.
"""
