/* A stand-in for PBS's task manager library, which speaks to mom.py through files. It does what
 * OpenPBS 23.06 was seen to do: another host's error comes in tm_poll()'s last argument, a
 * subscription gives 15009 until the data is there, and nothing has a time limit.
 *
 * With -DTORQUE it is Torque 6.1's, where tm_publish() crashes the MoM. That leaves the file
 * "crash". */
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    EVENTS_MAX = 8,
    NOT_THERE_YET = 15009,
    SYSTEM = 17000,
    BAD_ENVIRONMENT = 17005,
    NOT_FOUND = 17006
};

/* An event is complete once its file exists, or at once if it has none. Event 0 is not used. */
static struct event {
    bool pending;
    char file[PATH_MAX];
    int error;
    int *number; /* receives the file's number; otherwise that is the error */
} events[EVENTS_MAX];

static char home[1024], job[256], self[16];

static int add_event(unsigned task, const char *suffix, int error, int *number)
{
    int id = 1;

    while (id < EVENTS_MAX - 1 && events[id].pending)
        id++;
    events[id] = (struct event){.pending = true, .error = error, .number = number};
    if (suffix)
        snprintf(events[id].file, PATH_MAX, "%s/jobs/%s/%u.%s", home, job, task, suffix);
    return id;
}

static ssize_t get(const char *path, void *data, size_t size)
{
    int fd = open(path, O_RDONLY);
    ssize_t len = fd < 0 ? -1 : read(fd, data, size);

    if (fd >= 0)
        close(fd);
    return len;
}

/* Makes a file with a number that nobody else in the job has. */
static FILE *draft(unsigned *number, char *path)
{
    for (*number = 2; *number < 100000; ++*number) {
        snprintf(path, PATH_MAX, "%s/jobs/%s/%u.taken", home, job, *number);

        FILE *taken = fopen(path, "wx");
        if (taken) {
            fclose(taken);
            snprintf(path, PATH_MAX, "%s/jobs/%s/%u.draft", home, job, *number);
            return fopen(path, "w");
        }
    }
    return NULL;
}

static int request(const char *host, int node, char **argv, unsigned *number, int *event)
{
    char from[PATH_MAX];
    char to[PATH_MAX];
    FILE *file = draft(number, from);

    if (!file)
        return SYSTEM;
    fprintf(file, "%s%c%s%c%u%c%d%c", argv ? "spawn" : "init", 0, job, 0, *number, 0, node, 0);
    for (; argv && *argv; argv++)
        fprintf(file, "%s%c", *argv, 0);
    fclose(file);
    snprintf(to, sizeof to, "%s/queue/%s/%s.%u", home, host, job, *number);
    *event = add_event(*number, "answer", 0, NULL);
    return rename(from, to) == 0 ? 0 : SYSTEM;
}

int tm_poll(int unused, int *result, int wait, int *error)
{
    (void)unused;
    do {
        for (*result = 1; *result < EVENTS_MAX; ++*result) {
            struct event *e = &events[*result];
            char text[16] = "";

            if (!e->pending || (*e->file && get(e->file, text, sizeof text - 1) < 0))
                continue;
            e->pending = false;
            *error = e->error;
            if (*e->file)
                *(e->number ? e->number : error) = (int)strtol(text, NULL, 10);
            return 0;
        }
    } while (wait && usleep(20000) == 0);
    *result = 0;
    return 0;
}

int tm_init(void *unused, void *roots)
{
    const char *nodefile = getenv("PBS_NODEFILE");
    const char *id = getenv("PBS_JOBID");
    const char *task = getenv("PBS_TASKNUM");
    const char *aux = nodefile ? strstr(nodefile, "/aux/") : NULL;
    char host[256];
    unsigned number;
    int event;

    (void)unused;
    (void)roots;
    if (!aux || !id || !task)
        return BAD_ENVIRONMENT;
    snprintf(home, sizeof home, "%.*s", (int)(aux - nodefile), nodefile);
    snprintf(job, sizeof job, "%s", id);
    snprintf(self, sizeof self, "%s", task);
    gethostname(host, sizeof host);

    int error = request(host, 0, NULL, &number, &event);
    if (!error)
        tm_poll(0, &event, 1, &error);
    return error;
}

int tm_finalize(void)
{
    memset(events, 0, sizeof events);
    return 0;
}

int tm_spawn(int argc, char **argv, char **env, int node, unsigned *task, int *event)
{
    char path[PATH_MAX];
    char host[256];
    int found = 0;

    (void)argc;
    (void)env;
    snprintf(path, sizeof path, "%s/aux/%s", home, job);

    FILE *nodes = fopen(path, "r");
    while (nodes && found <= node && fscanf(nodes, "%255s", host) == 1)
        found++;
    if (nodes)
        fclose(nodes);
    if (node >= 0 && found > node)
        return request(host, node, argv, task, event);
    *event = add_event(0, NULL, NOT_FOUND, NULL);
    return 0;
}

int tm_rescinfo(int node, char *text, int size, int *event)
{
    char path[PATH_MAX];

    (void)node;
    snprintf(path, sizeof path, "%s/jobs/%s/resources", home, job);
    *event = add_event(0, NULL, get(path, text, (size_t)size) < 0 ? SYSTEM : 0, NULL);
    return 0;
}

int tm_obit(unsigned task, int *status, int *event)
{
    *event = add_event(task, "status", 0, status);
    return 0;
}

#ifdef TORQUE
int tm_adopt(void)
{
    return SYSTEM;
}
#endif

int tm_publish(const char *name, const void *data, int len, int *event)
{
    char from[PATH_MAX];
    char to[PATH_MAX];
    unsigned number;
    FILE *file = draft(&number, from);

    if (!file)
        return SYSTEM;
#ifdef TORQUE
    snprintf(to, sizeof to, "%s/crash", home);
    close(creat(to, 0666));
#endif
    fwrite(data, 1, (size_t)len, file);
    fclose(file);
    snprintf(to, sizeof to, "%s/jobs/%s/%s.info.%s", home, job, self, name);
    *event = add_event(0, NULL, rename(from, to) == 0 ? 0 : SYSTEM, NULL);
    return 0;
}

int tm_subscribe(unsigned task, const char *name, void *data, int size, int *len, int *event)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/jobs/%s/%u.info.%s", home, job, task, name);
    *len = (int)get(path, data, (size_t)size);
    *event = add_event(0, NULL, *len < 0 ? NOT_THERE_YET : 0, NULL);
    return 0;
}
