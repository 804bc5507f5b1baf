#include "diagnose/examination.h"

static enum scheduler_kind examined_scheduler(const struct exam *exam)
{
    return exam->job ? exam->job->scheduler : scheduler_of_host();
}

void doctor_examine_here(struct exam *exam)
{
    const struct scheduler_admin *admin = scheduler_admin(examined_scheduler(exam));

    doctor_check_host(exam);
    if (exam->job)
        doctor_check_limits(exam);
    if (admin)
        admin->examine_here(exam);
}

void doctor_examine(struct exam *exam, bool with_trial)
{
    enum scheduler_kind kind = examined_scheduler(exam);
    const struct scheduler_admin *admin = scheduler_admin(kind);

    doctor_check_host(exam);
    if (exam->job)
        doctor_check_tasks(exam);
    if (admin)
        admin->examine(exam);
    else if (!exam->job)
        findings_add(exam->findings, exam->hosts_named || exam->burst ? LEVEL_FAILURE : LEVEL_NOTE,
                     "scheduler", NULL, "none is set up on this host, so no other was checked");
    if (with_trial && admin)
        doctor_run_trial(exam, kind);
    else if (with_trial)
        findings_add(exam->findings, LEVEL_FAILURE, "job", NULL, "there is nowhere to submit one");
}
