/* Whether a shim may act for the job that its variables name. A scheduler also runs the site's
 * procedures with those variables and the job's PATH, as any user, and their failure can put a
 * queue in error. So this goes by what the scheduler has recorded, and by nothing that a job sets.
 */
#pragma once

enum standing {
    STANDING_FREE,      /* the owner within the script's life, or no sign of a job */
    STANDING_PROCEDURE, /* the owner, before or after the script, or in a queue's method */
    STANDING_STRANGER   /* another user: the job's variables are not to be trusted */
};

enum standing shim_guard_check(void);
