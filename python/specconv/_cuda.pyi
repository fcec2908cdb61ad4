create_plan: object  # sc_cuda_plan_create(), for `_core.Plan`
