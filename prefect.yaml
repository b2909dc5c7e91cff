# From the checkout: prefect work-pool create trimtab --type process && prefect deploy --all
name: trimtab

# The flow comes from the installed package, so a worker has no code to pull.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

deployments:
  - name: nightly
    entrypoint: flows.optimize.optimize
    description: Make the program a little smaller every night, going on from the last run.
    # Put your own source, link and check here. Relative paths start where the worker was started.
    parameters:
      source: demo
      workspace: trimtab-demo
      budget: 5m
    schedules:
      - cron: "0 2 * * *"
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    work_pool:
      name: trimtab
      job_variables:
        working_dir: .
        env:
          PYTHONSAFEPATH: "1"  # a tasks.py or flows/ in the worker's folder must not hide ours
