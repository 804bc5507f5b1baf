# For RHEL 8 and later, with the PowerTools or CRB repository enabled:
#   rpmbuild -ta qtether-VERSION.tar.gz
# It has been built only by Debian's rpmbuild; docs/platforms.md says what was not tried.

# The programs name the system's library directory on purpose; configure.ac says why.
%global __brp_check_rpaths %{nil}

Name:           qtether
Version:        0.3.0
Release:        1%{?dist}
Summary:        Launcher for parallel jobs on Grid Engine and PBS
License:        Unspecified
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc make pkgconfig rpcgen check-devel
BuildRequires:  libtirpc-devel libconfig-devel libevent-devel openssl-devel jansson-devel
BuildRequires:  munge-devel pam-devel pmix-devel hwloc-devel
Requires:       bash coreutils util-linux
Suggests:       munge

%description
qtether asks the scheduler for one task on each host of a job, and sends every
later launch over its own links between them. It needs no ssh, rides out
network faults, and names the cause of a failure.

The package starts no daemon and leaves the scheduler's configuration alone.
"qtether install" sets up the hooks.

%prep
%autosetup

%build
%configure --docdir=%{_pkgdocdir}
%make_build

%check
%make_build check

%install
%make_install

%files
%config(noreplace) %{_sysconfdir}/qtether.conf
%{_bindir}/qtether*
%{_libexecdir}/qtether/
%{_datadir}/qtether/
%{_datadir}/bash-completion/
%{_mandir}/man*/qtether*
%{_pkgdocdir}/
