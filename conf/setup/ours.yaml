# @package _global_
# The default recipe, under a name for reports.
label: ours
