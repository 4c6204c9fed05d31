# @package _global_
# The default recipe, with a size and a length that are enough for one column.
label: ours
size: 3
steps: 9000
