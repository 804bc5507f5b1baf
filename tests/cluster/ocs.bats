#!/usr/bin/env bats
# What only Open Cluster Scheduler has: master_forks_slaves and daemon_forks_slaves in a PE, and an
# rsh_daemon that gets the job's variables. A PE's name gives those two keys, as in TRUE-FALSE.
# shellcheck disable=SC2016,SC2154

load ../lab/gridengine
load site

combinations=({TRUE,FALSE}-{TRUE,FALSE})

setup_file() {
    LAB_SLOTS=64 ocs_start 2 builtin || return 0
    for pe in "${combinations[@]}"; do
        gelab pe "$pe" 3 master_forks_slaves "${pe%-*}" daemon_forks_slaves "${pe#*-}"
    done
    dump >"$LAB_DIR/before"
}

teardown_file() { ge_stop; }
setup() { need_ocs; }
teardown() { ! is_ocs || clear_site; }

# in_each QSUB_ARGS... <SCRIPT: submit it in each of the four PEs, and set ids.
declare -gA ids
in_each() {
    local pe script
    script=$(cat)
    for pe in "${combinations[@]}"; do
        ids[$pe]=$(ge_submit -pe "$pe" 6 -masterq all.q@n1 "$@" <<<"$script")
    done
}

# Three launches at once on each host, a step and a farm.
WORK='#!/bin/bash
for host in n1 n2 n1 n2 n1 n2; do qrsh -inherit -nostdin $host printenv QTETHER_HOST & done | sort
qtether run hostname | sort | uniq -c
echo echo farmed | qtether farm --quiet -'
WORKED='n1 n1 n1 n2 n2 n2 3 n1 3 n2 farmed'

assert_all_worked() {
    local pe
    for pe in "${combinations[@]}"; do
        ge_wait "${ids[$pe]}"
        assert_equal "$pe $job_status $(xargs <<<"$job_out")/$job_err" "$pe 0 $WORKED/"
        assert_one_task_a_host "${ids[$pe]}"
    done
    run ! grep -h 'reject' "$LAB_DIR"/spool/execd/*/messages
}

@test "every combination works with the hooks, and execd refuses no task" {
    site install "${combinations[@]/#/--pe=}"
    in_each <<<"$WORK"
    assert_all_worked
}

@test "every combination works under qtether wrap" {
    echo "$WORK" >"$LAB_DIR/work"
    in_each <<<"qtether wrap bash $LAB_DIR/work"
    assert_all_worked
}

@test "a real qrsh has every task that the PE gives it, with the hooks too" {
    site install "${combinations[@]/#/--pe=}"
    in_each <<'END'
#!/bin/bash
real() { $SGE_BINARY_PATH/qrsh -inherit -nostdin "$@"; }
[[ $PE == *-TRUE ]] && count=1 || count=3
for i in $(seq $count); do
    real n2 "touch $JOB_ID.$i; until [ \$(ls $JOB_ID.* | wc -l) = $count ]; do sleep 0.1; done; hostname" &
done
wait
qtether run -w n1 -n 1 true
[[ $PE == TRUE-* ]] || real n1 hostname
END
    for wanted in 'TRUE-TRUE n2' 'TRUE-FALSE n2 n2 n2' 'FALSE-TRUE n2 n1' 'FALSE-FALSE n2 n2 n2 n1'; do
        ge_wait "${ids[${wanted%% *}]}"
        assert_equal "${wanted%% *} $(xargs <<<"$job_out")$job_err" "$wanted"
    done
}

# The script's limit, and that of a rank on each host, in slots.
LIMITS='#!/bin/bash
show="echo \$((\$(ulimit -Hv) >> 20))"
for via in "" "qtether run -n 1 -w n1" "qtether run -n 1 -w n2"; do $via bash -c "$show"; done'

@test "ranks have the script's limits on the master host, and on a slave those of a real task" {
    site install "${combinations[@]/#/--pe=}"
    in_each -l h_vmem=1G <<<"$LIMITS"
    for pe in "${combinations[@]}"; do
        ge_wait "${ids[$pe]}"
        read -r script master slave < <(xargs <<<"$job_out")
        ((script >= 3))
        [[ $pe == *-TRUE ]] && slots=3 || slots=1
        assert_equal "$pe $master $slave" "$pe $script $slots"
    done
}

@test "--host-limits gives ranks all of a slave's slots, and uninstall takes it back" {
    run -0 site install --pe FALSE-FALSE --pe TRUE-FALSE
    assert_contains "$output" 'in PE TRUE-FALSE, daemon_forks_slaves is FALSE'
    doctor
    assert_contains "$found" 'warning daemon-forks TRUE-FALSE: '
    site install --pe FALSE-FALSE --pe TRUE-FALSE --host-limits
    run -0 site install --host-limits
    assert_equal "$output" 'Nothing to change.'
    doctor
    assert_contains "$found" 'ok daemon-forks TRUE-FALSE: '
    for pe in FALSE-FALSE TRUE-FALSE; do
        ge_job -pe $pe 6 -masterq all.q@n1 -l h_vmem=1G <<<"$LIMITS"
        assert_equal "${job_out##*$'\n'}" 3
    done
    site uninstall
    assert_as_before
}

# with_config LINE: a queue in whose jobs the shepherd seems to have that setting.
with_config() {
    printf '%s\n' '#!/bin/sh' "echo $1 >>\$SGE_JOB_SPOOL_DIR/config" | install /dev/stdin "$LAB_DIR/prolog"
    ge qconf -mattr queue prolog "root@$LAB_DIR/prolog" all.q
}

@test "where an agent's scope would have one slot's memory, each launch is a task, and run says so" {
    site install --pe FALSE-FALSE --pe FALSE-TRUE
    with_config systemd_scope=ocs.1.scope
    script='for shim in "qrsh -inherit -nostdin" "qtether-rsh -n"; do for host in n1 n2; do $shim $host "echo \${QTETHER_HOST-task}"; done; done; qtether run true'
    ge_job -pe FALSE-FALSE 6 -masterq all.q@n1 -l h_rss=1G <<<"$script"
    apart=$(xargs <<<"$job_out")/$job_err
    ge_job -pe FALSE-TRUE 6 -masterq all.q@n1 -l h_rss=1G <<<"$script"
    ge qconf -mattr queue prolog NONE all.q
    assert_matches "$apart" "^task task task task/.*share one slot's memory limit"
    assert_equal "$(xargs <<<"$job_out")$job_err" 'n1 n2 n1 n2'
}

@test "where the hook and the script would share a unit, the hook leaves no process" {
    site install --pe FALSE-FALSE
    with_config use_systemd=yes
    ge_job -pe FALSE-FALSE 6 -masterq all.q@n1 <<<'pgrep -cu "$USER" qtether; qtether-rsh n2 printenv QTETHER_HOST'
    ge qconf -mattr queue prolog NONE all.q
    assert_equal "$(xargs <<<"$job_out")$job_err" '0 n2'
}

# This is why the installer refuses the rsh pair here.
@test "rsh_daemon runs as root with the job's variables" {
    printf '%s\n' '#!/bin/sh' "echo \"\$(id -u) \$MARKER \$LD_BIND_NOW\" >$LAB_DIR/seen" \
        'exec /usr/sbin/sshd -i' | install /dev/stdin "$LAB_DIR/witness"
    gelab transport /usr/bin/ssh "$LAB_DIR/witness"
    lab_on head -u alice timeout 120 qrsh -now n -v MARKER=mine,LD_BIND_NOW=1 true </dev/null
    gelab transport builtin
    assert_equal "$(<"$LAB_DIR/seen")" '0 mine 1'
    run -125 site install --pe rr --rsh
    assert_contains "$output" '--rsh is refused without --force'
    assert_as_before
}

@test "the direct starter, forced on a release that it does not know, says so" {
    site install --pe rr "${RSH[@]}"
    gelab sync
    lab_on head cp /usr/lib/gridengine/qconf "$LAB_DIR/qconf"
    printf '%s\n' '#!/bin/sh' "$LAB_DIR/qconf \"\$@\" | sed 's/^OCS 9.*/OCS 12.0.0/'" | install /dev/stdin "$LAB_DIR/newer"
    lab_on n1 mount --bind "$LAB_DIR/newer" /usr/lib/gridengine/qconf
    echo 'launch = { starter = "direct"; };' >"$LAB_DIR/direct.conf"
    ge_job -pe rr 2 -masterq all.q@n1 -v QTETHER_CONFIG="$LAB_DIR/direct.conf" <<<'qtether-rsh n2 hostname; echo $?'
    lab_on n1 umount /usr/lib/gridengine/qconf
    assert_equal "$job_out" 255
    assert_matches "$job_err" 'n2: version-mismatch: .* does not know the task request of OCS 12.0.0'
    refute_contains "$job_err" NFS
}

# Last, since it deletes the PEs.
@test "the installer creates its PEs in a cell that has none" {
    ge qconf -rattr queue pe_list NONE all.q
    for pe in $(ge qconf -spl); do ge qconf -dp "$pe"; done
    site install --queue all.q
    ge_job -pe qtether-rr 6 -masterq all.q@n1 -l h_vmem=1G <<<"$LIMITS"
    assert_equal "${job_out##*$'\n'}$job_err" 3
}

@test "each host's GPUs come from qmaster's record, whatever SGE_HGR says there" {
    gelab pe rr '$round_robin'
    lab_on head bash -ec 'qconf -sc >/tmp/complex; echo "card card RSMAP <= YES HOST 0 0" >>/tmp/complex; qconf -Mc /tmp/complex
        qconf -aattr exechost complex_values "card=3(0 1 2)" n1; qconf -aattr exechost complex_values "card=2(GPU4 GPU5)" n2'
    ge_job -pe rr 4 -l card=2 <<'END'
qtether run --gpus-per-task 1 true
echo 'gpu = { resource = "card"; };' >card.conf
END
    assert_contains "$job_err" "none of the resource 'gpu' (gpu.resource) is on record"
    ge_job -pe rr 4 -l card=2 -v QTETHER_CONFIG="$LAB_DIR/home/alice/card.conf" \
        <<<'qtether run --gpus-per-task 1 sh -c "echo \$(hostname):\$CUDA_VISIBLE_DEVICES" | sort'
    assert_equal "$(xargs <<<"$job_out")" 'n1:0 n1:1 n2:4 n2:5'
}
