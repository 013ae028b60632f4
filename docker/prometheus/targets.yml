# One entry for each deployment, with the `--listen` address of its engine and of any standby. The label is
# the config's `deployment`, which forwarded alerts carry too.
- targets: ["127.0.0.1:9464"]
  labels:
    deployment: default
