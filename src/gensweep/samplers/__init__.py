"""The networks that a finished run keeps. They import torch but not Lightning, so sampling starts quickly."""
