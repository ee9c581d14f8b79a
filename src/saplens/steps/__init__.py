"""The pipeline's steps and the Python API, shared by the command line and the flows."""
