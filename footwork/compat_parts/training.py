MODULES = {"workflows.motions": "retired.training"}
