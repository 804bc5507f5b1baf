#!/usr/bin/env bats
# Jobs on a real OpenPBS with four MoMs, none of which can run ssh. Needs PBS_EXEC.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load ../lab/pbs
load ../lab/pbs_cases

setup_file() {
    pbs_start 4
    [[ ! -d $JOB_HOME ]] || "$LAB_TOOLS/../mpi/build" "$JOB_HOME/mpi"
}

teardown_file() { pbs_stop; }
setup() { need_pbs; }

# allreduce PREFIX HOSTS QSUB_ARGS...: both MPIs give the sum on HOSTS, "COUNT..." in order of first
# use. Debian's MPICH hangs in MPI_Finalize after an exchange, so it is judged by what it prints.
allreduce() {
    local prefix=$1 counts=$2 ranks
    pbs_job "${@:3}" <<JOB
export LD_LIBRARY_PATH=\$HOME/mpi/lib OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_hwloc_base_binding_policy=none
paste -sd' ' \$PBS_NODEFILE
$prefix mpirun.openmpi -x LD_LIBRARY_PATH mpi/allreduce.openmpi; echo "status \$?"
$prefix mpirun.mpich mpi/hello.mpich >/dev/null; echo "status \$?"
grep -m 1 ^sum < <($prefix mpirun.mpich mpi/allreduce.mpich)
JOB
    read -r -a hosts <<<"$job_out"
    ranks=${#hosts[@]}
    assert_equal "$(printf '%s\n' "${hosts[@]}" | uniq -c | awk '{ print $1 }' | paste -sd' ')" "$counts"
    assert_equal "$job_out" "${hosts[*]}
sum $((ranks * (ranks + 1) / 2)) on ${hosts[*]}
status 0
status 0
sum $((ranks * (ranks + 1) / 2)) on ${hosts[*]}"
    assert_no_processes
}

@test "install and uninstall leave the server as it was" {
    settings() { lab_on head qmgr -c 'print server' && lab_on head qmgr -c 'print hook'; }
    before=$(settings)
    run -125 lab_on head qtether install pbs
    assert_contains "$output" "this site's first"
    lab_on head qtether install pbs --force --dry-run
    assert_equal "$(settings)" "$before"
    with_hook
    assert_equal "$(lab_on head qtether install pbs)" "Nothing to change."
    run -125 lab_on head -u alice qtether uninstall pbs
    without_hook
    assert_equal "$(settings)" "$before"
}

@test "beside another hook of the MoMs install needs no force, and with no hook at all it does" {
    lab_on head qmgr -c 'delete hook pbs_cgroups'
    run -125 lab_on head qtether install pbs
    assert_contains "$output" "this site's first"
    lab_on head qmgr -c 'create hook site event="exechost_startup,execjob_end"'
    lab_on head qtether install pbs
    lab_on head qmgr -c 'delete hook site'
}

@test "doctor fails on each change to the hook, the server outlives it, and install mends it" {
    with_hook
    before=$(lab_on head qmgr -c 'print hook')
    for change in enabled=false 'event="queuejob,runjob"' 'event=execjob_prologue,user=pbsuser' \
        fail_action=offline_vnodes,alarm=2; do
        lab_on head qmgr -c "set hook qtether $change"
        run -1 lab_on head qtether doctor
        assert_matches "$output" "failure +hook +has ${change%%=*} = "
        [[ $change != *queuejob* ]] || pbs_job -l select=1 <<<true
        with_hook
        assert_equal "$(lab_on head qmgr -c 'print hook')" "$before"
    done
    run -0 lab_on head qtether doctor
    lab_on head qmgr -c 'set hook qtether enabled=false'
    await 60 sh -c "! grep -L enabled=false $LAB_DIR/host/n*/spool/pbs/mom_priv/hooks/qtether.HK | grep -q ."
    run -1 lab_on head -u alice qtether doctor --job
    assert_contains "$output" "this job lacks"
    without_hook
}

@test "odd variables, directories and attributes arrive as they do without the hook, and are routed" {
    odd_job() {
        job_id=$(job_script <<<'env -0 | grep -az ^ODD | sort -z | od -c; echo "hosts" $(mpirun.openmpi hostname | sort -u)' |
            lab_on head -u alice ODD1=$'caf\xe9' ODD2=$'a\2\2b\3\3' ODD3=$'a\\b\\\\c\\' ODD4=$'"""\nx=1\n"""\n,' $'ODD\xff=' \
                "ODD5=it's \$(touch /tmp/marker)" sh -c 'mkdir -p "$0" && cd "$0" && qsub "$@"' $'d\xe9 ,' \
                -V -A $'"""\xe9\nx=' -o /dev/null -j oe -l select=1:host=n1+1:host=n2)
        await 120 pbs_printed "$job_id" ^hosts
        job_out=$(pbs_output "$job_id")
    }
    without_hook
    odd_job
    stock=$job_out
    assert_matches "$stock" '351.*hosts'
    with_hook
    odd_job
    assert_equal "$job_out" "${stock%hosts*}hosts n1 n2"
    assert_equal "$(find "$LAB_DIR" -name marker)" ""
}

@test "without the hook, wrap routes both MPIs" {
    without_hook
    allreduce 'qtether wrap' '1 1 1 1' -l select=4 -l place=scatter
}

@test "with the hook, an unchanged script runs under place=scatter" {
    with_hook
    allreduce '' '2 1 1 1' -l select=1:ncpus=2:mpiprocs=2+3:ncpus=2 -l place=scatter
}

@test "... with two chunks on one host" {
    with_hook
    allreduce '' '4 1' -l select=2:ncpus=2:mpiprocs=2:host=n1+1:host=n2
}

@test "... under place=free" {
    with_hook
    allreduce '' '4 2' -l select=3:ncpus=2:mpiprocs=2 -l place=free
}

@test "... under nodes=N:ppn=M" {
    with_hook
    allreduce '' '2 2 2' -l nodes=3:ppn=2
}

@test "qtether run starts both MPIs" {
    pbs_job -l select=2:ncpus=2:mpiprocs=2 -l place=scatter <<'JOB'
export LD_LIBRARY_PATH=$HOME/mpi/lib OMPI_MCA_mpi_yield_when_idle=1
paste -sd' ' $PBS_NODEFILE
qtether run mpi/allreduce.openmpi; echo "status $?"
qtether run mpi/hello.mpich >/dev/null; echo "status $?"
grep -m 1 ^sum < <(qtether run mpi/allreduce.mpich)
JOB
    names=${job_out%%$'\n'*}
    assert_equal "$job_out" "$names"$'\n'"sum 10 on $names"$'\nstatus 0\nstatus 0\n'"sum 10 on $names"
    assert_no_processes
}

@test "ranks divide the ncpus of their chunks, and are as many as mpiprocs" {
    case_ranks_divide_the_cpus_of_their_chunks -l select=ncpus=4:mpiprocs=2:host=n1+ncpus=4:mpiprocs=2:host=n2
}

@test "a job submitted with -V from another has its own node file and leader" {
    with_hook
    pbs_job -l select=1:host=n1+1:host=n2 <<'JOB'
qtether-rsh n2 true
export ODD=$'a,b "c"\nd'
echo 'exec >inner 2>&1; mpirun.openmpi --hostfile $PBS_NODEFILE hostname | sort -u; mpirun.openmpi hostname | sort
    qtether-rsh n3 printenv ODD; qtether-rsh n2 true' | qsub -V -W block=true -l select=1:host=n1+1:host=n3 >/dev/null
qtether-rsh n2 hostname
JOB
    assert_equal "$job_out" n2
    assert_matches "$(job_text "$JOB_HOME/inner")" $'^n1\nn3\nn1\nn3\na,b "c"\nd\nqtether: n2: host-not-granted'
}

@test "the subjobs of an array find their own hosts, also with Grid Engine's variables" {
    with_hook
    job_id=$(
        pbs_submit -J 1-2 -l select=1:host=n1+1:host=n2 -v JOB_ID=42,SGE_JOB_SPOOL_DIR=/tmp <<'JOB'
mpirun.openmpi hostname | sort
qtether run -w n2 printenv PBS_JOBID
JOB
    )
    pbs_wait "$job_id"
    for subjob in "${job_id/[[]/[1}" "${job_id/[[]/[2}"; do
        assert_equal "$(pbs_output "$subjob")" $'n1\nn2\n'"$subjob"
    done
}

@test "launches keep stdio, status, signals and placement" {
    case_launches
}

@test "resources_used.cput counts tasks on every host, also those that leave the session" {
    pbs_job <<'JOB'
burn='python3 -c "import time
while time.process_time() < 3.2: pass"'
setsid -w qtether-rsh n1 "$burn"
qtether-rsh n2 "$burn"
qtether-rsh n3 "setsid -w $burn"
JOB
    assert_matches "$(pbs_attribute "$job_id" .resources_used.cput)" '^00:00:(09|1[0-2])$'
}

@test "200 launches take one task of PBS's on each host" {
    pbs_job <<<'for i in {1..200}; do qtether-rsh n$((i % 4 + 1)) true || echo failed; done; echo done'
    assert_equal "$job_out" "done"
    for host in n1 n2 n3 n4; do
        assert_equal "$(cat "$LAB_DIR/host/$host"/spool/pbs/mom_logs/* | grep -c ";$job_id;task .* started")" 1
    done
}

@test "nothing is left after qdel, setsid children included" {
    case_nothing_is_left_after_qdel
}

@test "a killed agent is named, and its processes are swept up" {
    case_a_killed_agent_is_named_and_swept_up_after
}

@test "a first host with mpiprocs=0 has an agent and no slots" {
    pbs_job -l select=1:host=n1:mpiprocs=0+1:host=n3:ncpus=2:mpiprocs=2 \
        <<<'qtether run hostname; qtether-rsh n1 "setsid -f sleep 600 >/dev/null 2>&1; hostname"'
    assert_equal "$job_out" $'n3\nn3\nn1'
    assert_no_processes
}

sleepers_are() {
    [[ $(lab_processes n2 | awk '/[0-9] +sleep 600$/ { print $3 }' | xargs ps -o state= -p | paste -sd' ') == "$1" ]]
}

@test "a suspended job stops whole, and outlasts link.timeout" {
    job_id=$(
        pbs_submit <<'JOB'
echo 'link = { heartbeat = "500ms"; silence = "2s"; timeout = "3s"; };' >brief.conf
export QTETHER_CONFIG=$HOME/brief.conf
qtether-rsh n2 'setsid sleep 600 >/dev/null 2>&1 & exec sleep 600' &
await_file resumed
qtether-rsh n2 hostname && kill $! && echo alive
wait
JOB
    )
    await 60 sleepers_are 'S S'
    lab_on head qsig -s suspend "$job_id"
    await 30 sleepers_are 'T T'
    sleep 7
    lab_on head qsig -s resume "$job_id"
    await 60 sleepers_are 'S S'
    touch "$JOB_HOME/$job_id.resumed"
    pbs_wait "$job_id"
    assert_equal "$job_out$job_err" $'n2\nalive'
}

is_passed_over() {
    [[ $(pbs_attribute "$1" .comment) =~ ^(Can\ Never\ Run|Not\ Running):\ (Insufficient|Not\ enough) ]]
}

@test "the qsub shim agrees with the server on what can never run, and names a limit" {
    without_hook
    for request in select=2:ncpus=5 select=5,place=scatter select=3:ncpus=2,place=pack nodes=5:ppn=1; do
        run -1 lab_on head -u alice qtether qsub -l "$request" <<<true
        assert_contains "$output" "the job could never run"
        job_id=$(pbs_submit -l "$request" <<<true)
        await 60 is_passed_over "$job_id"
        pbs_delete "$job_id"
    done
    lab_on head qmgr -c 'set queue workq resources_max.walltime=1:00:00'
    run -188 lab_on head -u alice qtether qsub -l select=2,walltime=2:00:00 <<<true
    assert_contains "$output" "walltime=2:00:00 is more than queue workq allows (resources_max.walltime=01:00:00)"

    job_id=$(lab_on head -u alice qtether qsub -l select=2,place=scatter \
        <<<$'#PBS -v MINE="a b"\nmpirun.mpich printenv MINE <> <(:) >$PBS_JOBID.out')
    pbs_wait "$job_id"
    assert_equal "$job_out" $'a b\na b'
}

@test "status shows a running job from the login host and from inside it" {
    job_id=$(pbs_submit <<<'qtether-rsh n3 "echo running; sleep 600" & await_file asked; qtether status --json >status')
    await 60 pbs_printed "$job_id" running
    run -0 lab_on head -u alice qtether status --json "${job_id%%.*}"
    assert_equal "$(jq -r '.hosts[] | select(.tasks | length > 0) | .host + " " + .state' <<<"$output")" "n3 up"
    touch "$JOB_HOME/$job_id.asked"
    pbs_wait "$job_id"
    assert_equal "$(jq -r '[.hosts[].host] | join(" ")' "$JOB_HOME/status")" "n1 n2 n3 n4"
}

@test "doctor passes a sound cluster from end to end, and names a stopped MoM and a missing hook" {
    with_hook
    run -0 lab_on head -u alice qtether doctor --job
    for words in 'pbs_mom answers' 'libpbs.so.0 can be loaded' 'the agent linked and ran a task' 'ran and ended'; do
        assert_contains "$output" "$words"
    done
    without_hook
    kill -STOP "$(mom_pid n2)"
    run lab_on head -u alice qtether doctor
    kill -CONT "$(mom_pid n2)"
    assert_equal "$status" 1
    assert_contains "$output" "n2: daemon-stalled"
    assert_contains "$output" "qtether install pbs"
}
