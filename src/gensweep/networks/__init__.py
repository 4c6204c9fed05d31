"""The built-in generators and discriminators, which `conf/generator` and `conf/discriminator` name."""
