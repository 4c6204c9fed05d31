# @package _global_
defaults:
  - plain_rows
