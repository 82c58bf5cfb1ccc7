/* Sleeps on a stack that lies just below memory which is to be filled on demand, and never is.
   Whoever copies the stack and reads on into that memory blocks. */
#define _GNU_SOURCE
#include "work.h"
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { SIZE = 1 << 20 };

static void *sleep_on(void *unused) {
    pause();
    return NULL;
}

int main(void) {
    char *memory = mmap(NULL, 2 * SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct uffdio_api api = {UFFD_API};
    struct uffdio_register above = {{(long)memory + SIZE, SIZE}, UFFDIO_REGISTER_MODE_MISSING};
    int faults = syscall(SYS_userfaultfd, 0);
    pthread_attr_t attributes;
    pthread_t thread;
    if (ioctl(faults, UFFDIO_API, &api) || ioctl(faults, UFFDIO_REGISTER, &above)) return 2;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, memory, SIZE);
    pthread_create(&thread, &attributes, sleep_on, NULL);
    puts("ready");
    fflush(stdout);
    getchar();
    puts("done");
}
