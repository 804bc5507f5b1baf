/* A library that leaves a file named for the user who loads it, in the folder MARKS. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#ifndef MARKS
#define MARKS "."
#endif

__attribute__((constructor)) static void mark(void)
{
    char path[4096];

    snprintf(path, sizeof path, MARKS "/%u", (unsigned)geteuid());
    close(open(path, O_WRONLY | O_CREAT, 0644));
}
