"""Every option, declared once. Flow parameters, prefect.yaml and the command line are all made from these."""
