/* The children of vfork, posix_spawn and system borrow the parent's memory until they exec. */
#include "hazard.h"

#include <spawn.h>
#include <sys/wait.h>

static char *command[] = {"/bin/sh", "-c", "echo child; exit 3", 0};

KEEP void become_shell(void)
{
    COUNT();
    execv(command[0], command);
    _exit(127);
}

KEEP int by_vfork(void)
{
    COUNT();
    int status;
    pid_t child = vfork();
    if (child == 0)
        become_shell();
    waitpid(child, &status, 0);
    return status;
}

KEEP int by_posix_spawn(void)
{
    COUNT();
    int status;
    pid_t child;
    CHECK(posix_spawn(&child, command[0], 0, 0, command, environ) == 0);
    waitpid(child, &status, 0);
    return status;
}

KEEP int by_system(void)
{
    COUNT();
    return system(command[2]);
}

KEEP void afterwards(void) { COUNT(); }

int main(void)
{
    for (int n = 0; n < 3; n++) {
        CHECK(by_vfork() == 3 << 8);
        afterwards();
        CHECK(by_posix_spawn() == 3 << 8);
        CHECK(by_system() == 3 << 8);
    }
    report_calls();
}
