# The best that we know. Each family's part is in its folder here, and docs/settings.md says what each ingredient does.
scaling: auto
betas: [0.9, 0.99]
schedule: cosine
