#include "lib/job/shortage.h"

#include <errno.h>

void shortage_explain(int errnum, struct report *r)
{
    if (errnum == EAGAIN) {
        REPORT_SET(r->likely, "the process table is full, for this user or this job");
        REPORT_SET(r->check, "ulimit -u, and pids.max of the job's cgroup");
    } else if (errnum == EMFILE || errnum == ENFILE) {
        REPORT_SET(r->likely, "file descriptors are used up; each task takes up to four");
        REPORT_SET(r->check, "ulimit -Hn");
    }
}
