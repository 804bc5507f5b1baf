# Runs Snakemake 7's jobs as tasks of the farm whose journal is $QTETHER_JOURNAL.
cluster: qtether-submit
cluster-status: qtether-status
cluster-cancel: qtether-cancel
jobs: 1000

# A farm needs none of the restraint that a scheduler does.
max-jobs-per-second: 1000
max-status-checks-per-second: 1000

# The farm does the packing, so no solver need be started for each choice of jobs.
scheduler: greedy
