#!/usr/bin/env bats
# qtether config, and the files that describe the product: they must agree with the programs.
# shellcheck disable=SC2016

load ../lab/common

setup() {
    top=$BATS_TEST_DIRNAME/../..
    export HOME=$BATS_TEST_TMPDIR
    unset PE QTETHER_CONFIG
    cd "$HOME" || return
}

commands() {
    qtether --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p'
}

values() {
    qtether config | sed 's/ *# [^"]*$//'
}

@test "a later file overrides an earlier, and each value names its line" {
    mkdir -p .config/qtether
    printf '%s\n' 'link = { fanout = 4;' 'timeout = "1m"; };' >.config/qtether/qtether.conf
    printf '%s\n' 'link = { fanout = 5; };' 'overrides = ({ pe = "m*"; link = { fanout = 6; }; });' >job.conf
    QTETHER_CONFIG=job.conf run -0 qtether config
    assert_matches "$output" 'link.fanout = 5 +# job.conf:1'
    assert_matches "$output" "link.timeout = \"60s\" +# $HOME/.config/qtether/qtether.conf:2"
    assert_matches "$output" 'launch.timeout = "120s" +# default'
    QTETHER_CONFIG=job.conf run -0 qtether config --pe mpi
    assert_matches "$output" 'link.fanout = 6 +# job.conf:2'
    QTETHER_CONFIG=job.conf PE=mpi run -0 qtether config
    assert_matches "$output" 'link.fanout = 6 '
}

@test "a locked key keeps its value, and the line that is ignored is named" {
    mkdir -p .config/qtether
    printf '%s\n' 'locked = [ "link.ports", "link.fanout" ];' 'link = { ports = "4000-4009"; };' \
        >.config/qtether/qtether.conf
    printf '%s\n' 'link = { ports = "any"; timeout = "9s"; }; locked = [];' \
        'overrides = ({ pe = "*"; link = { fanout = 6; }; });' >job.conf
    QTETHER_CONFIG=job.conf run -0 qtether config --pe mpi
    assert_matches "$output" 'link.ports = "4000-4009" +# [^ ]*/qtether.conf:2, locked; job.conf:1 is ignored'
    assert_matches "$output" 'link.fanout = 32 +# default, locked; job.conf:2 is ignored'
    assert_matches "$output" 'link.timeout = "9s" +# job.conf:1'$'\n'

    for mistake in 'locked = [ "link.port" ];|the nearest is link.ports' 'locked = "link.ports";|expected locked' \
        'locked = [ 1 ];|expected locked' 'link = { confine = true; };|needs link.subnets'; do
        echo "${mistake%|*}" >job.conf
        QTETHER_CONFIG=job.conf run -125 qtether config
        assert_contains "$output" "${mistake#*|}"
    done
}

@test "a mistake gives the file, the line and the nearest key" {
    printf '\nlaunch = { timout = "9s"; };\n' >bad.conf
    QTETHER_CONFIG=bad.conf run -125 qtether config
    assert_equal "$output" 'qtether: bad.conf:2: unknown key launch.timout; the nearest is launch.timeout'
    QTETHER_CONFIG=absent.conf run -125 qtether config
    assert_equal "$output" 'qtether: absent.conf: No such file or directory'
    iconv -t UTF-16 <<<'link = { fanout = 4; };' >wide.conf
    QTETHER_CONFIG=wide.conf run -125 qtether config
    assert_contains "$output" 'save it as UTF-8'
    run -2 qtether config extra
    run -125 sh -c 'qtether config >/dev/full'
}

@test "qtether.conf shows every key with its default" {
    sed 's/^    #\([a-z_]* =\)/    \1/; s/^#\(overrides\|    {\|);\)/\1/' "$top/etc/qtether.conf" >all.conf
    QTETHER_CONFIG=all.conf run -0 qtether config
    refute_contains "$output" '# default'
    assert_equal "$(QTETHER_CONFIG=all.conf values)" "$(values)"
}

@test "qtether.conf(5) describes every key with its default" {
    sed -n 's/\\(dq/"/g; s/^\.It Ic \([a-z_.]*\) Li = \(.*\)/\1 = \2/p' \
        "$top/docs/man/qtether.conf.5" | sort >listed
    assert_equal "$(cut -d' ' -f1 listed)" "$(values | cut -d' ' -f1 | sort)"
    awk -F. '$1 != group { printf "%s%s = {\n", (NR > 1 ? "};\n" : ""), group = $1 }
        { print substr($0, length($1) + 2) ";" } END { print "};" }' listed >listed.conf
    assert_equal "$(QTETHER_CONFIG=listed.conf values)" "$(values)"
}

@test "every command has an installed man page, a place in qtether(1) and examples in its help" {
    local verb man=$QTETHER_PREFIX/share/man/man1
    for verb in $(commands); do
        [[ -f $man/qtether-${verb#un}.1 ]] || fail "no page for $verb"
        grep -qx ".It Cm $verb" "$man/qtether.1" || fail "qtether(1) lacks $verb"
        run -0 qtether "$verb" --help
        assert_contains "$output" Example
        assert_equal "$(qtether help "$verb")" "$output"
    done
}

@test "the packages carry the release's version" {
    version=$(qtether --version)
    assert_contains "$(head -n 1 "$top/etc/debian/changelog")" "qtether (${version#* })"
    assert_equal "$(awk '$1 == "Version:" { print $2 }' "$top/etc/qtether.spec")" "${version#* }"
}

# complete_line WORD...: what bash offers for the last word.
complete_line() {
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
    _qtether "$1" "${*: -1}" "${*: -2:1}"
    echo "${COMPREPLY[*]}"
}

@test "bash completes commands, options and values" {
    # shellcheck source=etc/completion.bash
    . "$QTETHER_PREFIX/share/bash-completion/completions/qtether"
    mkdir bin
    printf '#!/bin/sh\nprintf "%%s\\n" mpi make smp\n' >bin/qconf
    chmod +x bin/qconf
    PATH=$HOME/bin:$PATH
    assert_equal "$(complete_line qtether uni)" uninstall
    assert_equal "$(complete_line qtether install g)" gridengine
    touch draft.txt
    assert_equal "$(complete_line qtether farm dra)" 'drain draft.txt'
    assert_equal "$(complete_line qtether farm add --pri)" --priority
    assert_equal "$(complete_line qtether install gridengine --d)" --dry-run
    assert_equal "$(complete_line qtether install gridengine --pe m)" 'mpi make'
}

@test "the modulefile puts the commands and the qsub shim in PATH" {
    need_commands modulecmd
    MODULEPATH=$QTETHER_PREFIX/share/qtether/modulefiles PATH=/usr/bin:/bin run -0 bash -c \
        'eval "$(modulecmd bash load qtether)" && command -v qtether qsub'
    assert_equal "$output" "$QTETHER_PREFIX/bin/qtether"$'\n'"$SHIMS/qsub"
}

@test "install and uninstall explain a wrong command line" {
    run -2 qtether install
    assert_contains "$output" 'name one scheduler'
    run -2 qtether install slurm
    run -2 qtether install pbs --rsh
    run -2 qtether uninstall gridengine --queue all.q
    run -2 qtether install gridengine --pe
}

@test "the JSV puts the shims first in PATH, unless that could spoil it" {
    local launch=$QTETHER_PREFIX/libexec/qtether/launch given
    path_for() {
        "$QTETHER_PREFIX/libexec/qtether/qtether-jsv" "$top/tests/samples/gridengine-v1.json" rr <<<"$1" |
            sed -n 's/^ENV ADD PATH //p'
    }
    assert_equal "$(path_for A=1)" "$launch:/usr/local/bin:/bin:/usr/bin"
    assert_equal "$(path_for 'PATH=/a b:/c')" "$launch:/a b:/c"
    for given in PATH PATH= 'PATH=/a\nb' "PATH=$launch:/c" "PATH=$(printf '/%09000d' 0)"; do
        assert_equal "$(path_for "$given")" ''
    done
}

@test "the JSV reads a record that was saved with CRLF" {
    local jsv=$QTETHER_PREFIX/libexec/qtether/qtether-jsv sample=$top/tests/samples/gridengine-v1.json
    sed 's/$/\r/' "$sample" >edited.json
    run -0 "$jsv" edited.json rr </dev/null
    assert_contains "$output" 'ENV ADD HYDRA_LAUNCHER_EXEC /'
    assert_equal "$output" "$("$jsv" "$sample" rr </dev/null)"
}
