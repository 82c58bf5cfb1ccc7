/* Threads, a forked child, and two libraries that take turns at one address. Main leaves first. */
#define _GNU_SOURCE
#include "work.h"
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>

KEEP void use_library(const char *path, const char *name) {
    void *library = dlopen(path, RTLD_NOW);
    ((void (*)(void))dlsym(library, name))();
    dlclose(library);
}

KEEP void in_child(void) { BURN(200); }

KEEP void *in_thread(void *libraries) {
    char **paths = libraries;
    pthread_setname_np(pthread_self(), "worker");
    BURN(100);
    use_library(paths[0], "first");
    use_library(paths[1], "second");
    use_library(paths[0], "first");
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t thread;
    if (count != 3) return 2;
    if (!fork()) {
        in_child();
        _exit(0);
    }
    wait(NULL);
    pthread_create(&thread, NULL, in_thread, arguments + 1);
    pthread_exit(NULL);
}
