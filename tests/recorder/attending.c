/* Loads and unloads a library for some seconds, beside sixty threads. It prints how often. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

__attribute__((noipa)) void *stay(void *unused) { pause(); return unused; }
__attribute__((noipa)) void reload(void) { dlclose(dlopen("libm.so.6", RTLD_NOW)); usleep(20000); }

int main(void) {
    pthread_t thread;
    int count = 0;
    for (int each = 0; each < 60; each++) pthread_create(&thread, 0, stay, 0);
    for (time_t until = time(0) + 3; time(0) < until; count++) reload();
    printf("%d\n", count);
    return 0;
}
