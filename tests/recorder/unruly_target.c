/* Stands in for memfd_create, to give a profiler that attaches something other than it asked for.
   The first argument says what. It runs until its input ends, and then tells how the file that it gave fared. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { USER = 61001 };
static const char *mode;
static int given = -1, kept = -1;

static int is(const char *name) { return !strcmp(mode, name); }

static void await_end_of_input(void *unused) { poll(&(struct pollfd){0, POLLIN, 0}, 1, -1); }

static int has_other_threads(void)
{
    struct stat threads;
    return !stat("/proc/self/task", &threads) && threads.st_nlink > 3;
}

int memfd_create(const char *name, unsigned flags)
{
    pthread_key_t key;
    int made;
    if (strcmp(name, "instrumenter"))
        return syscall(SYS_memfd_create, name, flags);
    if (given >= 0)
        return dup(given);
    if (is("lingering")) { /* the calling thread is Frida's, and now cannot end before the program does */
        pthread_key_create(&key, await_end_of_input);
        pthread_setspecific(key, &key);
    }
    made = syscall(SYS_memfd_create, name, is("unsealable") ? 0 : flags);
    kept = dup(made);
    return made;
}

void work(void) {}

int main(int argc, char **argv)
{
    struct stat file;
    mode = argv[1];
    if (is("file"))
        given = open(argv[2], O_RDONLY);
    if (is("roots_memory"))
        given = syscall(SYS_memfd_create, "instrumenter", 2);
    if (given >= 0)
        fchmod(given, 0444);
    if (setgid(USER) || setuid(USER) || syscall(SYS_prctl, 4 /* PR_SET_DUMPABLE */, 1))
        return 1;
    puts("ready");
    fflush(stdout);
    while (!poll(&(struct pollfd){0, POLLIN, 0}, 1, 1)) {
        work();
        /* Once the arena is in use, and so has been sealed. */
        if (is("truncating") && *(volatile unsigned char *)work != 0x55 && !ftruncate(kept, 0))
            return 2;
    }
    while (has_other_threads()) /* Frida's destructor crashes if exit runs it while Frida is half gone */
        usleep(1000);
    if (!fstat(given, &file))
        printf("%o %ld\n", file.st_mode & 0777, (long)file.st_size);
}
