#!/usr/bin/env bats
# Four ways to install qtether from this checkout's last commit, each of which runs the main job.
# They are built by users of the lab, and installed only inside its hosts.
# Runs alone, since it builds four times and other labs would starve it.
# shellcheck disable=SC2016,SC2154

load ../lab/gridengine

setup_file() {
    QTETHER_PREFIX='' ge_start 2 || return 0
    "$BATS_TEST_DIRNAME/../mpi/build" "$LAB_DIR/mpi"
    # The builds differ mostly in their paths, so a compiler cache serves much of the later ones.
    mkdir -m 777 "$LAB_DIR/cache" "$LAB_DIR/release"
    printf '%s\n' "CCACHE_DIR=$LAB_DIR/cache" CCACHE_UMASK=000 "MAKEFLAGS=-j$(nproc)" \
        "CC=$(command -v ccache) gcc" >>"$LAB_DIR/env"
}

teardown_file() { ge_stop; }

setup() {
    need_lab
    top=$(realpath "$BATS_TEST_DIRNAME/../..")
    [[ -e $top/.git ]] || skip_or_fail "this is not a git checkout"
    version=$(qtether --version | cut -d' ' -f2)
    tarball=$LAB_DIR/release/qtether-$version.tar.gz
}

as() {
    lab_on head -u "$1" bash -ec "$2" >"$LAB_DIR/build.log" 2>&1 || fail "$(tail -n 40 "$LAB_DIR/build.log")"
}

# The clone that the release is made from. Each test can run alone.
clone() {
    [[ ! -d $LAB_DIR/home/alice/qtether ]] || return 0
    git -c safe.directory='*' clone -q --no-hardlinks "$top" "$LAB_DIR/home/alice/qtether"
    chown -R --reference="$LAB_DIR/home/alice" "$LAB_DIR/home/alice/qtether"
    as alice 'cd qtether && autoreconf -i && ./configure --prefix="$HOME/opt" CFLAGS=-O0'
}

release() {
    clone
    [[ -f $tarball ]] || as alice "make -C qtether dist && cp qtether/*.tar.gz $tarball"
}

# main_job USER PREFIX QSUB...: an unchanged MPI script runs on both hosts, under qtether's agents.
# Sets id.
main_job() {
    local slave
    id=$(lab_on head -u "$1" "${@:3}" -terse -cwd -N job -j y -o 'job.$JOB_ID.out' <<SCRIPT
export LD_LIBRARY_PATH=$LAB_DIR/mpi/lib
mpirun.openmpi --oversubscribe $LAB_DIR/mpi/allreduce.openmpi
echo started
while [ -e hold ]; do sleep 0.1; done
mpirun.openmpi --oversubscribe sh -c 'ps -C qtether-agent -o args= | sed "s/^/\$(hostname) /"'
SCRIPT
    )
    await 180 ge_printed "$id" started
    "${meanwhile:-true}"
    rm -f "$LAB_DIR/home/$1/hold"
    ge_wait "$id"
    assert_equal "$job_status" 0
    assert_matches "$job_out" "^sum [0-9]+ on (n1 n1 n2 n2|n2 n2 n1 n1).started"
    slave=$(awk 'NR == 1 { print $NF }' <<<"$job_out")
    assert_contains "$job_out" "$slave $2/libexec/qtether/qtether-agent"
    assert_one_task_a_host "$id"
}

@test "a fresh clone, installed in a home directory without root and then removed" {
    release
    as alice 'make -C qtether && make -C qtether install && mv qtether elsewhere'
    main_job alice "$LAB_DIR/home/alice/opt" opt/bin/qtether qsub -pe rr 4
    echo '# edited' >>"$LAB_DIR/home/alice/opt/etc/qtether.conf"
    as alice 'mv elsewhere qtether && make -C qtether install && make -C qtether uninstall'
    assert_equal "$(cd "$LAB_DIR/home/alice/opt" && find . ! -type d)" ./etc/qtether.conf
    assert_equal "$(tail -n 1 "$LAB_DIR/home/alice/opt/etc/qtether.conf")" '# edited'
}

@test "the tarball of make dist, used through its modulefile" {
    need_commands modulecmd
    release
    as bob "tar xf $tarball && cd qtether-$version && ./configure --prefix=\$HOME/opt CFLAGS=-O0
        make && make install && cd && rm -r qtether-$version"
    main_job bob "$LAB_DIR/home/bob/opt" MODULEPATH="$LAB_DIR/home/bob/opt/share/qtether/modulefiles" \
        bash -c 'eval "$(modulecmd bash load qtether)" && qsub "$@"' qsub -pe rr 4
}

# Gives a host a /usr, an /etc and a package database of its own.
make_private() {
    ! lab_on "$1" test -d /run/own || return 0
    lab_on "$1" bash -ec 'mkdir -p /run/own/ge && mount --rbind /usr/lib/gridengine /run/own/ge
        for path in /usr /var/lib/dpkg; do
            mkdir -p /run/own$path/{upper,work}
            mount -t overlay own -o lowerdir=$path,upperdir=/run/own$path/upper,workdir=/run/own$path/work $path
        done
        mount --rbind /run/own/ge /usr/lib/gridengine
        cp -a /etc /run/own && mount --bind /run/own/etc /etc'
}

dpkg_everywhere() {
    local host
    for host in head n1 n2; do lab_on "$host" dpkg --no-triggers --log=/dev/null "$@"; done
}

install_package() {
    dpkg_everywhere -i "$LAB_DIR/home/carol/qtether_${version}_"*.deb
}

@test "the Debian package, also upgraded under a running job and purged under its hooks" {
    need_commands dpkg-buildpackage dh
    release
    as carol "tar xf $tarball && cd qtether-$version && cp -r etc/debian .
        DEB_BUILD_OPTIONS='noopt nocheck noautodbgsym' dpkg-buildpackage -b -uc"
    for host in head n1 n2; do make_private "$host"; done
    install_package
    assert_equal "$(lab_on head dpkg-query -Wf '${Conffiles}' qtether | cut -d' ' -f2)" /etc/qtether.conf
    lab_on head /usr/bin/qtether install gridengine --queue all.q
    touch "$LAB_DIR/home/carol/hold"
    meanwhile=install_package main_job carol /usr qsub -pe qtether-rr 4

    dpkg_everywhere --purge qtether
    ge_job -pe qtether-rr 2 <<<'qrsh -inherit -nostdin n2 hostname'
    assert_equal "$job_status $job_out" '0 n2'
    assert_equal "$(ge qselect -qs E 2>/dev/null)" ''
}

# Debian's rpm knows no package of RHEL's, and neither where that keeps a package's documents.
@test "the RPM, built by Debian's rpmbuild and unpacked" {
    need_commands rpmbuild rpm2cpio cpio
    release
    as carol "rpmbuild -tb --nodeps --nocheck -D 'optflags -O0' -D '_pkgdocdir /usr/share/doc/qtether' $tarball"
    for host in head n1 n2; do
        make_private "$host"
        lab_on "$host" bash -ec 'rpm2cpio "$0"/qtether-[0-9]*.rpm | cpio -idu --quiet -D /' \
            "$LAB_DIR/home/carol/rpmbuild/RPMS/$(uname -m)"
    done
    lab_on head /usr/bin/qtether install gridengine --queue all.q
    main_job carol /usr qsub -pe qtether-rr 4
    lab_on head /usr/bin/qtether uninstall gridengine
}
