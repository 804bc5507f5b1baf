#include "step/controller/spec.h"

#include "lib/job/output_name.h"

qt_member *step_members(const struct step_spec *spec, const qt_hosts *hosts)
{
    qt_member *members = xcalloc(spec->layout->host_count, sizeof *members);

    for (unsigned i = 0; i < spec->layout->host_count; i++) {
        const struct layout_host *host = &spec->layout->hosts[i];

        members[i] = (qt_member){host->node, hosts->list.list_val[host->node - 1].parent,
                                 (char *)host->name};
    }
    return members;
}

void step_file(const struct step_spec *spec, const char *pattern, unsigned rank, struct buf *out)
{
    const struct layout *l = spec->layout;
    struct output_name_values values = {rank, l->hosts[l->ranks[rank].host].name, spec->job->id};

    if (*pattern != '/')
        buf_printf(out, "%s/", spec->cwd);
    output_name_expand(pattern, &values, out);
}

const char *step_directory(const struct step_spec *spec, unsigned program)
{
    return spec->spawn ? spec->spawn->programs.programs_val[program].cwd : spec->cwd;
}

bool step_hosts_share_a_machine(const struct step_spec *spec)
{
    return job_is_local(spec->job) && spec->hosts->list.list_len > 1;
}
