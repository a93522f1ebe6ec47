"""`--instances`: a supervisor, and the processes that each run the pipeline."""
