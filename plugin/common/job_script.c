/* Looking at a job script without taking it away from the real qsub. */
#include "plugin/common/submission.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/io.h"
#include "lib/util/text.h"

enum {
    SCRIPT_MAX = 16 << 20,
    COPY_SIZE = 65536
};

bool submission_read_file(const char *path, struct buf *text)
{
    struct stat file;
    struct error err;

    if (stat(path, &file) < 0)
        return false;

    bool done = S_ISREG(file.st_mode) && io_read_file(path, SCRIPT_MAX, text, &err) == 0;
    errno = 0;
    return done;
}

/* Once a byte is taken from the pipe there is no going back, so a failure must stop the job. */
static void copy_stdin(int copy)
{
    char block[COPY_SIZE];
    struct error err;
    ssize_t n;

    while ((n = read(STDIN_FILENO, block, sizeof block)) != 0) {
        if (n < 0 && errno == EINTR)
            continue;
        if (n < 0 || io_write_all(copy, block, (size_t)n) < 0)
            break;
    }
    if (n != 0 || lseek(copy, 0, SEEK_SET) < 0 || dup2(copy, STDIN_FILENO) < 0) {
        error_sys(&err, errno, "read the job script from standard input");
        error_print(&err);
        exit(EXIT_QTETHER);
    }
}

static bool peek_stdin(struct buf *text)
{
    struct stat file;

    if (fstat(STDIN_FILENO, &file) < 0)
        return false;
    if (!S_ISREG(file.st_mode)) {
        int copy = memfd_create("job script", MFD_CLOEXEC);

        if (copy < 0)
            return false;
        copy_stdin(copy);
        close(copy);
    }

    off_t start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    if (start < 0 || fstat(STDIN_FILENO, &file) < 0 || file.st_size <= start ||
        file.st_size - start > SCRIPT_MAX)
        return false;

    size_t size = (size_t)(file.st_size - start);
    if (pread(STDIN_FILENO, buf_reserve(text, size), size, start) != (ssize_t)size)
        return false;
    text->len += size;
    return true;
}

bool submission_read_script(struct submission *s, const char *path)
{
    s->script_name = path ? path : "the script on standard input";
    return path ? submission_read_file(path, &s->script) : peek_stdin(&s->script);
}

/* "#!/bin/sh\r" names a program that does not exist. With "#!/bin/sh -x\r" it is up to the program.
 */
static bool interpreter_ends_in_cr(const char *script)
{
    if (!text_starts_with(script, "#!"))
        return false;
    script += 2 + strspn(script + 2, " \t");
    return text_starts_with(script + strcspn(script, " \t\r\n"), "\r\n");
}

static void check_crlf(struct submission *s, const char *script)
{
    const char *crlf = strstr(script, "\r\n");
    size_t line = 1;

    if (!crlf)
        return;
    for (const char *p = script; p < crlf; p++)
        line += *p == '\n';
    bool fatal = s->crlf_is_fatal && interpreter_ends_in_cr(script);
    strv_addf(fatal ? &s->refusals : &s->warnings,
              "line %zu of %s ends in CRLF, as on Windows, so %s; convert it with dos2unix", line,
              s->script_name,
              fatal ? "its interpreter will not be found" : "the shell will misread its last word");
}

static bool has_bom(const char *script)
{
    return text_skip_bom(script) != script;
}

static bool has_only_cr(const char *script)
{
    return strchr(script, '\r') && !strchr(script, '\n');
}

bool submission_text_is_foreign(struct submission *s)
{
    const char *script = buf_str(&s->script);

    return strstr(script, "\r\n") || has_bom(script) || has_only_cr(script);
}

void submission_check_text(struct submission *s)
{
    const char *script = buf_str(&s->script);

    check_crlf(s, script);
    if (has_bom(script))
        strv_addf(&s->warnings,
                  "%s begins with a byte-order mark, so its first line will be taken for a "
                  "command; convert it with dos2unix",
                  s->script_name);
    if (has_only_cr(script))
        strv_addf(&s->warnings,
                  "the lines of %s end in CR alone, so it will be read as one line; convert it "
                  "with mac2unix",
                  s->script_name);
}
