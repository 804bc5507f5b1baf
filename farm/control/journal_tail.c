#include "farm/control/journal_tail.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    WINDOW = 256 * 1024 /* longer records are passed over */
};

static bool is_marked(const char *line, size_t len, const char *const *marks)
{
    while (*marks && !memmem(line, len, *marks, strlen(*marks)))
        marks++;
    return *marks;
}

json_t *journal_tail_find(int fd, const char *const *marks,
                          bool (*wanted)(const json_t *record, const void *arg), const void *arg)
{
    char *window = xcalloc(1, WINDOW);
    json_t *found = NULL;

    for (off_t end = lseek(fd, 0, SEEK_END); end > 0 && !found;) {
        off_t from = MAX(end - WINDOW, 0);
        ssize_t left = pread(fd, window, (size_t)(end - from), from);

        end = left > 0 ? from : 0;
        while (left > 0 && !found) {
            const char *before = memrchr(window, '\n', (size_t)left - 1);
            const char *line = before ? before + 1 : window;
            size_t len = (size_t)(window + left - line);

            if (!before && from) { /* it begins in the next window */
                end += left < WINDOW ? left : 0;
                break;
            }
            found = is_marked(line, len, marks) ? json_loadb(line, len, 0, NULL) : NULL;
            if (found && wanted && !wanted(found, arg)) {
                json_decref(found);
                found = NULL;
            }
            left = line - window;
        }
    }
    free(window);
    return found;
}
