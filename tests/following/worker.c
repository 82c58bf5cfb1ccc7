/* Usage: worker CALLS [WHAT [COMMAND]]. Calls `work` that often, says so, and then does WHAT. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef WORK
#define WORK work
#endif

static volatile long done;

/* Some processors never report a sample in a function that only adds one. */
__attribute__((noinline)) void WORK(void) { __sync_fetch_and_add(&done, 1); }

static void *become(void *command) { return (void *)(long)execlp("sh", "sh", "-c", command, (char *)0); }

int main(int count, char **words) {
    const char *what = count > 2 ? words[2] : "";
    pthread_t thread;
    if (!strcmp(what, "daemon")) {
        if (fork()) return 0;
        usleep(400000);
    }
    for (long left = atol(words[1]); left; left--) WORK();
    printf("%ld\n", done);
    fflush(stdout);
    if (!strcmp(what, "system")) return system(words[3]) != 0;
    if (!strcmp(what, "exec")) become(words[3]);
    if (!strcmp(what, "exec from a thread") && !pthread_create(&thread, 0, become, words[3])) pause();
    if (!strcmp(what, "exec by descriptor")) fexecve(open(words[3], O_RDONLY), words + 3, __environ);
    if (!strcmp(what, "trap")) raise(SIGTRAP);
    if (!strcmp(what, "abort")) abort();
    if (!strcmp(what, "read")) getchar();
    return 0;
}
