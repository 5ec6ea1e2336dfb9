"""Many runs: plan files, workers, Slurm and tuning."""
