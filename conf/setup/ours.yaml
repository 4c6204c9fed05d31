# @package _global_
# The default recipe, for half of its steps.
label: ours
steps: 4500
