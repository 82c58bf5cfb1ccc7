/* Loads a library into a hole that it just fits, with no free address within a jump's reach. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>

#ifdef LIBRARY
int library_step(int n) { return n + 1; }
#else
enum { PAGE = 4096, LIBRARY_PAGES = 5 };

static char *reserve(size_t size) { return mmap(0, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0); }

int main(int argc, char **argv)
{
    char *desert = reserve(8UL << 30), *hole = desert + (4UL << 30);
    while (reserve(PAGE) > desert) {} /* the kernel fills gaps from the top */
    munmap(hole, LIBRARY_PAGES * PAGE);
    int (*step)(int) = dlsym(dlopen(argv[1], RTLD_NOW), "library_step");
    printf("%d, in the hole: %d\n", step(1), (size_t)((char *)step - hole) < LIBRARY_PAGES * PAGE);
}
#endif
