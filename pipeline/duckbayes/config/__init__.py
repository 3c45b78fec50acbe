"""Every option, declared once. The CLI, the job file and the Python API are all built from these classes."""
