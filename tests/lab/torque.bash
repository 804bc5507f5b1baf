# The helpers of pbs.bash, on a lab of real Torque hosts.

# shellcheck source=tests/lab/pbs.bash
. "$(dirname "${BASH_SOURCE[0]}")/pbs.bash"

export LAB_PBS=torque

pbs_start() {
    export LAB_OBSTACLE=
    [[ -z ${QTETHER_TEST_TORQUE-} ]] || LAB_OBSTACLE=$(lab_obstacle)
    [[ -z ${QTETHER_TEST_TORQUE-} || -n $LAB_OBSTACLE ]] || pbslab up "$1"
}

need_pbs() {
    [[ -n ${QTETHER_TEST_TORQUE-} ]] || skip "QTETHER_TEST_TORQUE does not name an installed Torque"
    need_lab
}

pbs_submit() {
    (($#)) || set -- -l "nodes=$(lab_hosts | sed -n 's/^n.*/&:ppn=2/p' | paste -sd+)"
    job_script | lab_on head -u alice qsub -N job -S /bin/bash -v PATH=/usr/local/bin:/usr/bin:/bin "$@"
}

pbs_ended() {
    lab_on head qstat -f "$1" | grep -q 'job_state = C'
}

# moms: their process ids, which change if one crashes.
moms() {
    local host
    for host in $(lab_hosts | grep '^n'); do echo "$host $(mom_pid "$host")"; done
}
