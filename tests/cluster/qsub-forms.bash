# usage: bash qsub-forms.bash SHIM
# For qsub.bats: submits each form with the real qsub and with SHIM, and prints any that differ.
# shellcheck disable=SC2016

shim=$1 alike=0
mkdir -p forms && cd forms || exit
echo '-p -5' >.sge_request

# describe QSUB ARGS...: all that qsub says and all that qstat knows, less the job's number and time.
describe() {
    local out id
    out=$(env "$1" -h -terse "${@:2}" < <(cat "${input:-/dev/null}") 2>said) || echo "failed as $1"
    id=${out##*$'\n'} id=${id%%.*}
    printf '%s\n' "${out/$id/JOB}" "$(<said)"
    out=$(SGE_SINGLE_LINE=1 qstat -j "${id:-none}") || echo "no job from $1"
    grep -vE '^$|^(job_number|exec_file|submission_time|(effective_)?submit_cmd_line|category_id):' <<<"${out%%scheduling info:*}"
    cat "$SGE_ROOT/../spool/qmaster/job_scripts/$id" 2>/dev/null
}

without_our_variables() {
    sed -E 's/,?(OMPI_MCA_plm_rsh_agent|PRTE_MCA_plm_ssh_agent|HYDRA_LAUNCHER(_EXEC)?|I_MPI_HYDRA_BOOTSTRAP(_EXEC)?)=[^,]*//g
        s/^(env_list: *),/\1/; /^env_list: *(NONE)?$/d'
}

# form serial|parallel QSUB_ARGS...
form() {
    local plain ours kind=serial
    plain=$(describe qsub "${@:2}" | without_our_variables)
    ours=$(describe "$shim" "${@:2}")
    [[ $ours != *qtether-rsh* ]] || kind=parallel
    if [[ $kind == "$1" ]] && diff <(echo "$plain") <(without_our_variables <<<"$ours"); then
        alike=$((alike + 1))
    else
        printf '%s\n' "differs, as $kind: ${*:2}" "$ours"
    fi
}

# script serial|parallel LINE...
script() {
    printf '%s\n' "${@:2}" hostname >s.sh
    form "$1" s.sh
}

echo hostname >job.sh
cp job.sh 'my job;.sh'
printf '%s\n' '# options' '-pe rr 4' '-l h_rt=60' >options

form serial job.sh
form serial job.sh -pe rr 2 'two words' ''
form serial -b y /bin/echo '$HOME' '`id`'
form serial -t 250-500:1 -tc 4 job.sh
form serial -pe rr 2 -clear -h -terse job.sh
form serial -l h_rt=99:0:0 -q short.q job.sh
form serial -V -cwd -S /bin/sh job.sh
form parallel -pe rr 8 job.sh
form parallel -pe 'mpi*' 8-32 job.sh
form parallel -pe rr -4 job.sh
form parallel -pe rr 2- job.sh
form parallel -pe rr 2,4,64 job.sh
form parallel -pe smp 2 job.sh
form parallel -pe rr 2 -pe fill 4 job.sh
form parallel -pe mpi 2 -l h_rt=0:20:0 -l mem_free=.1G job.sh
form parallel -pe mpi 2 -l h_rt=9:0:0 -l h_rt=600,h_vmem=512M job.sh
form parallel -pe mpi 2 -l 'h_rt=::30 arch=lx*' job.sh
form parallel -pe mpi 2 -soft -l h_rt=9:0:0 -q all.q -hard -q short.q job.sh
form parallel -pe mpi 2 -q 'short.q@n1,debug.q' job.sh
form parallel -pe mpi 2 -q '*@@big' job.sh
form parallel -pe mpi 2 -q short.q -masterq short.q@n2 job.sh
form parallel -pe rr 2 -l hostname='n1|n2' job.sh
form parallel -pe rr 2 -t 1-20:2 job.sh
form parallel -pe rr 2 -V job.sh
form parallel -pe rr 2 -v 'A=1,HOME,B=two words' -v C= job.sh
form parallel -pe rr 2 -v HYDRA_LAUNCHER=ssh job.sh
form parallel -pe rr 2 -b y -shell n /bin/echo -n -pe
form parallel -pe rr 2 -b n job.sh $'two\nlines' '$(id)'
form parallel -pe rr 2 -N 'a;b`c`$d' -o 'out $JOB_ID' -e /dev/null -i /dev/null job.sh
form parallel -pe rr 2 -wd /tmp -N named 'my job;.sh'
form parallel -pe rr 2 -hold_jid nothing -a 203001011200 -r y -R y -notify job.sh
form parallel -pe rr 2 -M alice@localhost -m bea -A account -js 5 -p -100 job.sh
form parallel -pe rr 2 -ac a=1 -sc b=2 -dc a -now n -w w job.sh
if qsub -help | grep -qe '-binding '; then
    form parallel -pe rr 2 -binding linear:1 job.sh
    form parallel -binding pe linear:1 -pe rr 2 job.sh
else
    form parallel -pe rr 2 -bamount 1 -bunit C job.sh
    form parallel -dept defaultdepartment -pe rr 2 -scope master -l h_rt=60 job.sh
fi
form parallel -clear -h -terse -pe rr 2 job.sh
form parallel -@ options job.sh

script serial '#!/bin/sh' '##$ -pe rr 2' ' #$ -pe rr 2' '#PBS' '#PBS -lselect=2'
script parallel '#$ -pe rr 2'
script parallel '#!/bin/csh' '#$ -S /bin/csh' '#$ -pe fill 4 ## four' '#$'
script parallel '#!/bin/bash' '#$-pe mpi* 8-32' $'#$\t-l\th_rt=0:20:0  '
script parallel '#$ -l h_rt=9:0:0' '#$ -pe mpi 2 -l h_rt=60' '#$ -l mem_free=.1G'
script parallel 'echo first' '#$ -pe rr 2 -t 250-500:1'
script parallel '#$ -pe rr 2 -o "my output"' "#\$ -v 'A=b c'"
script parallel '#$ -pe nothing 2' '#$ -clear' '#$ -pe rr 2' '#$ -V'
printf '#$ -pe mpi 99\n#$ -q debug.q\nhostname' >s.sh
form parallel -pe mpi 4 -q short.q s.sh
form serial -b y ./s.sh
printf '#X -pe rr 2\n#$ -pe nothing 2\n' >s.sh
form parallel -C '#X' s.sh

printf '#$ -pe rr 2\n#$ -N piped\nhostname\n' >s.sh
input=s.sh form parallel
input=s.sh form parallel -cwd -l h_rt=60
input=job.sh form serial -N julia -t 1-4 -j y
input=job.sh form parallel -pe rr 2 -- one

echo "$alike forms alike"
