# @package _global_
# The default recipe, under a name that sets it beside the paper's.
label: ours
