/* Where the installed programs are. The prefix is the same on every host of a cluster. */
#pragma once

#define PATH_QTETHER BINDIR "/qtether"
#define PATH_RSH BINDIR "/qtether-rsh"
#define PATH_SHIMS PKGLIBEXECDIR "/shims"
#define PATH_KEEPER PKGLIBEXECDIR "/qtether-keeper"
#define PATH_AGENT PKGLIBEXECDIR "/qtether-agent"
#define PATH_LEADER PKGLIBEXECDIR "/qtether-leader"
#define PATH_PE_HOOK PKGLIBEXECDIR "/qtether-pe-hook"
#define PATH_JSV PKGLIBEXECDIR "/qtether-jsv"
#define PATH_SENSOR PKGLIBEXECDIR "/qtether-load-sensor"
#define PATH_TM PKGLIBEXECDIR "/qtether-tm"
#define PATH_RANK PKGLIBEXECDIR "/qtether-rank"
#define PATH_RELAY PKGLIBEXECDIR "/qtether-relay"
#define PATH_STAGE PKGLIBEXECDIR "/qtether-stage"
#define PATH_PMI PKGLIBEXECDIR "/qtether-pmi"
#define PATH_PMIX PKGLIBEXECDIR "/qtether-pmix"
#define PATH_SITE_SETTINGS SYSCONFDIR "/qtether.conf"
