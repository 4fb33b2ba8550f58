# JAX. Schedule a random job shop; the action picks a job. The return is minus the makespan.
_target_: rlrun.tasks.job_shop.JobShop
manager: jax
picks: jobs
kwargs:
  jobs: 6
  machines: 6
