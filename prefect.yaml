# From the checkout: prefect work-pool create trimtab --type process && prefect deploy --all
name: trimtab

# The flow comes from the installed package, so a worker has no code to pull.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

# A workspace's lock keeps runs apart. A concurrency limit would also cancel a run while the server is away.
deployments:
  - name: nightly
    entrypoint: flows.optimize.optimize
    description: Make the program a little smaller every night, going on from the last run.
    # Put your own build and check in the place of source. Relative paths start in `directory`, or else the worker's folder.
    parameters:
      source: demo
      workspace: trimtab-demo
      budget: 5m
    schedules:
      - cron: "0 2 * * *"
    work_pool:
      name: trimtab
      job_variables:
        working_dir: .

  - name: on-demand
    entrypoint: flows.pretrain_encoder.pretrain_encoder
    description: Train the live-range encoder that the eviction policy can read.
    parameters:
      source: demo
      workspace: trimtab-demo
    work_pool:
      name: trimtab
      job_variables:
        working_dir: .

  - name: on-demand
    entrypoint: flows.tune_flags.tune_flags
    description: Search for one set of compiler flags that is smaller and passes the check.
    parameters:
      sources: [lua]
      workspace: trimtab-flags
    work_pool:
      name: trimtab
      job_variables:
        working_dir: .
