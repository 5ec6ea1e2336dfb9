# `make slurm-test` runs a plan on a real one-node Slurm, which lives only as long as the test.
# Where Slurm is missing it installs Debian's or Ubuntu's packages, which takes root or sudo.
SLURM_SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: slurm-test
slurm-test: $(INSTALLED) /usr/sbin/slurmctld
	$(BIN)/python tests/slurm_cluster.py $(BIN)/python -m pytest -q tests/plans/test_slurm.py

/usr/sbin/slurmctld:
	$(SLURM_SUDO) apt-get update -q
	$(SLURM_SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends \
		munge slurm-client slurmctld slurmd
