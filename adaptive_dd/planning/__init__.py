"""Every share of a budget, each with its reason. The numerics above know none of them."""
